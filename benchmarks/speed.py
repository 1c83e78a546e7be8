"""Times each interface on a small and a large input, beside the least that any program must do with the same input.

    python benchmarks/speed.py [SECTION ...] [--mimic FOLDER] [--physionet2019 FOLDER] [--hapi URL] [--seed N]

Commands run as processes, and calls go over HTTP to a real `serve`, with a key, every model and the store.
Whatever needs an option that was not given is left out. The HAPI server is written to, so use a throwaway one.
"""

import argparse
import gc

from benchmarks.timing import commands, endpoints, fetching, hook, sign_in, strain
from benchmarks.timing.product import ignore_this_machines_settings

SECTIONS = {
    "hook": hook.prefetched,
    "clients": hook.many_clients,
    "long-stay": strain.long_stay,
    "long-body": strain.beside_a_long_body,
    "faults": strain.polled_hook_under_faults,
    "hapi": fetching.from_hapi,
    "timelines": commands.timelines,
    "start": commands.start_up,
    "commands": commands.every_command,
    "endpoints": endpoints.every_endpoint,
    "sign-in": sign_in.signing_in,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; else all")
    for name in ("--mimic", "--physionet2019", "--hapi"):
        parser.add_argument(name)
    parser.add_argument("--seed", type=int, default=0, help="of the simulated patients that the commands read")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section called {', '.join(sorted(unknown))}")
    ignore_this_machines_settings()
    gc.disable()  # or it would slow `json.loads`, and flatter us
    for name in options.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](options)
        gc.collect()


if __name__ == "__main__":
    main()
