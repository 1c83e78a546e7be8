"""The `check` command: shows what is found, missing or unmapped at a site, and drafts an overlay.

`sample` and `server` read some patients, and `probes` tries the server's searches. `inventory` lists the sample's
codes; `measurements`, `treatments` and `units` propose meanings for the unknown ones, which `draft` writes as an
overlay. `analysis` puts these together with `coverage`, and `advice` and `printing` word the result.
"""
