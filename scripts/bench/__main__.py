"""`python -m scripts.bench [PART...]` prints each part's tables and writes them to results/speed.

LENSKIT_PYTHON and IMPLICIT_PYTHON are the interpreters of those libraries' environments.
BENCH_SHARE=0.02 subsamples all datasets and writes nothing, as a smoke test.
"""

import sys
import time
import traceback
from pkgutil import resolve_name

from cofipoints.report.table import render_markdown
from scripts.bench.fixtures import save_result
from scripts.bench.timed_runs import describe_machine

# Generators of tables. They are imported by name, since importing `networks` requires PyTorch
# and limits the thread count of the process.
DEFAULT_PARTS = {
    "shared": "common_methods:benchmark_real_data",
    "updates": "updates:benchmark_updates",
    "quality": "quality:benchmark_accuracy",
    "commands": "commands:benchmark_commands",
    "large": "common_methods:benchmark_large_data",
    "scale": "scale:benchmark_scaling",
}
PARTS = DEFAULT_PARTS | {
    "lightgcn": "networks:benchmark_lightgcn",
    "mult-vae": "networks:benchmark_mult_vae",
}


def run_part(name, machine_description):
    """Print a part's tables as they are measured, and then save them."""
    blocks = [machine_description + "\n"]
    for table in resolve_name(f"scripts.bench.{PARTS[name]}")():
        blocks.append(render_markdown([table]))
        print(blocks[-1], flush=True)
    save_result(f"{name}.md", "\n".join(blocks).encode())


def main(names):
    """Run the named parts. A failed part sets the exit status, but does not stop the others."""
    if unknown_names := set(names) - set(PARTS):
        sys.exit(f"Unknown part {min(unknown_names)!r}; the parts are {', '.join(PARTS)}")
    print(machine_description := describe_machine(), end="\n\n", flush=True)
    failed_names = []
    for name in names:
        start_time = time.perf_counter()
        try:
            run_part(name, machine_description)
        except Exception:
            traceback.print_exc()
            failed_names.append(name)
        print(f"{name} took {time.perf_counter() - start_time:.0f} s", file=sys.stderr)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}")


main(sys.argv[1:] or DEFAULT_PARTS)
