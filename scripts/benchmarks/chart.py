"""The README's chart: a panel a workload, a bar a simulator, and a line over its range."""

import pandas as pd
from matplotlib.figure import Figure

NAMES = {
    "fedsim": "fedsim",
    "fedjax": "FedJAX",
    "pfl": "pfl",
    "flower": "Flower",
    "tff": "Stock TFF",
}
TITLES = {
    "mlp": "MLP",
    "cnn": "CNN",
    "lstm": "LSTM",
    "cohort": "1,000 small clients",
    "resnet": "ResNet-18",
}


def draw(runs, path):
    runs = pd.DataFrame(runs)
    figure = Figure(figsize=(12, 2.6), layout="constrained")
    groups = runs.groupby("workload", sort=False)
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (workload, own) in zip(panels, groups, strict=True):
        speeds = own.groupby("peer")["examples_per_s"].agg(["min", "median", "max"])
        speeds = speeds.reindex([peer for peer in reversed(NAMES) if peer in set(runs["peer"])])
        names = speeds.index.map(NAMES)
        colours = ["#0072b2" if peer == "fedsim" else "#b8b8b8" for peer in speeds.index]
        axes.barh(names, speeds["median"], color=colours)
        axes.hlines(names, speeds["min"], speeds["max"], color="#222222", linewidth=1)
        for name, (_, median, highest) in zip(names, speeds.to_numpy(), strict=True):
            if pd.isna(median):
                axes.text(0, name, " not run", va="center", color="#666666")
            else:
                axes.text(highest, name, f" {float(f'{median:.3g}'):,.0f}", va="center")
        axes.set(title=TITLES[workload], xticks=[], xlim=(0, 1.45 * speeds["max"].max()))
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    most = runs.groupby(["workload", "peer"]).size().max()
    figure.supxlabel(
        f"Examples a second: the median of up to {most} runs, and their range", size=10
    )
    figure.savefig(path, dpi=110)
