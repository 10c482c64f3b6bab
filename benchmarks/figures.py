"""Draw the figures of the README and the manual, using the commands that those pages show.

python -m benchmarks.figures images
"""

from pathlib import Path

import click

from benchmarks.processes import ROOT, run_python
from common.cli.command import Command

FIGURE_COMMANDS = {
    "overfitting": "neural_network.py --data examples/moons.csv --hidden 64,64 --activation relu "
    "--l2 0 --dropout 0 --epochs 600 --test_size 0.5",
    "early_stopping": "neural_network.py --data examples/moons.csv --test_size 0.5",
    "calibration": "decision_tree.py --data examples/customers.csv --target left --prune 0 --cv 5",
    "logistic": "logistic_regression.py --data examples/customers.csv --target left",
    "bayes": "naive_bayes.py --data examples/circles.csv",
    "tree": "decision_tree.py --data examples/moons.csv",
    "forest": "random_forest.py",
    "kernel": "svm.py --data examples/circles.csv --C 2 --search gamma=0.01/0.1/1/10/100",
    "forecast": "neural_network.py --data examples/stores.csv --target sold --regression "
    "--horizon 8 --interval 0.9",
    "gan": "gan.py --conv 16,32",
    "vae": "vae.py",
    "vae_map": "vae.py --state_dim 2 --unconditional",
}


@click.command(cls=Command)
@click.argument("output_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(output_directory: Path) -> None:
    for name, command in FIGURE_COMMANDS.items():
        run_python(*command.split(), "--plot", output_directory.resolve() / f"{name}.png", cwd=ROOT)
        click.echo(f"Wrote {output_directory / name}.png")


if __name__ == "__main__":
    main()
