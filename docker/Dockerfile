FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/sepsis-cds && /opt/sepsis-cds/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home sepsis
COPY --from=build /opt/sepsis-cds /opt/sepsis-cds
ENV PATH=/opt/sepsis-cds/bin:$PATH
USER 10001
WORKDIR /home/sepsis
EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
ENTRYPOINT ["sepsis-cds"]
CMD ["serve", "--host", "0.0.0.0"]
