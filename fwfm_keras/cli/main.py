"""The `fwfm` command. Subcommands import the library when they run, so that `--help` is quick."""

from fwfm_keras.cli import (
    catalog,
    compare,
    console,
    embeddings,
    evaluate,
    init,
    predict,
    report,
    train,
    tune,
)

app = console.new_app("Train, explain and serve factorization machines on click logs.")
app.command()(init.init)
app.command()(train.train)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(tune.tune)
app.command()(report.report)
app.command()(catalog.catalog)
app.command()(embeddings.embeddings)


def main() -> None:
    console.run(app)
