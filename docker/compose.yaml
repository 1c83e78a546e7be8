name: sepsis-cds

x-sepsis-cds: &sepsis-cds
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    SEPSIS_CDS_API_KEYS: ${SEPSIS_CDS_API_KEYS:?run sepsis-cds new-key}
    SEPSIS_CDS_DATABASE_URL: postgresql://sepsis:${POSTGRES_PASSWORD:?choose one}@postgres/sepsis
    SEPSIS_CDS_FHIR_URL: http://hapi:8080/fhir
    SEPSIS_CDS_CENSUS_LOCATIONS: sim-adult-icu,sim-pediatric-icu  # the simulator's units

services:
  service:
    <<: *sepsis-cds
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *sepsis-cds
    command: [worker]
    healthcheck:
      disable: true  # it has no port; the service raises an alert if polling stops

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: sepsis
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sepsis]
      interval: 5s

  # An empty FHIR server with no authentication, to try things with. Never put real patients in it.
  hapi:
    image: hapiproject/hapi:v8.8.0-1
    ports: ["127.0.0.1:8080:8080"]
    environment:
      hapi.fhir.bulk_export_enabled: "true"

volumes:
  postgres:
