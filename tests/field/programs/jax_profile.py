"""Profiles the steps of `jax_mlp` with `jax.profiler`, which has XLA's profiler read the GPU.

It prints the duration, the start, the line and the name of each event on a GPU in the profile.
"""

from pathlib import Path

import jax
import jax_mlp


def main() -> None:
    with jax.profiler.trace(Path.home()):
        jax_mlp.main()
    (profile,) = Path.home().rglob("*.xplane.pb")
    for plane in jax.profiler.ProfileData.from_file(str(profile)).planes:
        if not plane.name.startswith("/device:GPU:"):
            continue
        for line in plane.lines:
            for event in line.events:
                times = f"{event.duration_ns:.0f}\t{event.start_ns:.0f}"
                print(f"event: {times}\t{line.name}\t{event.name}")


if __name__ == "__main__":
    main()
