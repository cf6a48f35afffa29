"""FedAvg in Flower's simulation runtime, with the Ray backend and PyTorch."""

import harness  # First, so that the imports below count as startup.

# isort: split
import functools
import os
import pathlib
import tempfile
import time


def keep_local(home):
    """Turns off Flower's and Ray's network defaults; call before importing them."""
    # Even with usage statistics off, Ray asks the cloud metadata addresses which
    # cloud it is on, unless it finds a cluster configuration in the home folder.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        HOME=str(home),
        FLWR_HOME=str(home / "flwr"),
        FLWR_TELEMETRY_ENABLED="0",
        FLWR_DISABLE_UPDATE_CHECK="1",
        RAY_USAGE_STATS_ENABLED="0",
        # On Linux too: without it Ray swaps 127.0.0.1 for the outward address.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_TMPDIR=str(home),
    )


def train(run, folder, cpus_per_client):
    import numpy as np
    import torch
    import torch_models
    from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    work = run.work
    name = work.name
    spec = work.spec
    np.save(folder / "x.npy", work.x)  # Clients map their rows from these files.
    np.save(folder / "y.npy", work.y)
    client_app = ClientApp()
    server_app = ServerApp()

    @client_app.train()
    def train_client(message, context):
        rows = slice(*message.content["config"]["rows"])
        x, y = (torch.from_numpy(np.load(folder / f"{k}.npy", mmap_mode="c")[rows]) for k in "xy")
        net = torch_models.Model(name).set_weights(message.content["arrays"].to_numpy_ndarrays())
        optimizer = torch.optim.SGD(net.trainable(), lr=spec.client_lr)
        for batch in zip(x.split(spec.batch_size), y.split(spec.batch_size), strict=True):
            optimizer.zero_grad()
            net.loss(*batch).backward()
            optimizer.step()
        reply = RecordDict(
            {
                "arrays": ArrayRecord(net.get_weights()),
                "metrics": MetricRecord({"num-examples": len(x)}),
            }
        )
        return Message(reply, reply_to=message)

    @server_app.main()
    def serve(grid, context):
        while len(nodes := sorted(grid.get_node_ids())) < spec.clients:
            time.sleep(0.05)

        class FixedCohorts(FedAvg):
            def configure_train(self, server_round, arrays, config, grid):
                messages = []
                for client in work.cohort(server_round - 1):
                    rows = work.offsets[client : client + 2].tolist()
                    content = RecordDict({"arrays": arrays, "config": ConfigRecord({"rows": rows})})
                    node = nodes[client]
                    messages.append(Message(content, dst_node_id=node, message_type="train"))
                return messages

            def aggregate_train(self, server_round, replies):
                if sum(not reply.has_error() for reply in replies) != spec.cohort_size:
                    raise RuntimeError("some clients failed")  # Flower would go on.
                return super().aggregate_train(server_round, replies)

        def clock(server_round, arrays):
            if server_round == 0:
                run.begin()
            else:
                run.end_round(arrays.to_numpy_ndarrays)

        FixedCohorts(fraction_evaluate=0.0).start(
            grid,
            ArrayRecord(torch_models.initial_weights(work)),
            num_rounds=run.rounds,
            evaluate_fn=clock,
        )

    run_simulation(
        server_app,
        client_app,
        spec.clients,
        backend_config={
            "client_resources": {"num_cpus": cpus_per_client, "num_gpus": 0.0},
            "init_args": {
                "address": "local",
                "_node_ip_address": "127.0.0.1",
                "include_dashboard": False,
                "num_cpus": os.cpu_count(),
                "num_gpus": 0,
                "resources": {"TPU": 0},  # A TPU would start a metadata request.
            },
        },
    )
    run.report(functools.partial(torch_models.loss, name))


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--cpus-per-client", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        keep_local(pathlib.Path(folder))
        try:
            train(harness.Run("flower", args), pathlib.Path(folder), args.cpus_per_client)
        finally:
            harness.end_children()


if __name__ == "__main__":
    main()
