"""The CDS hooks that the service answers. `registry` lists them."""
