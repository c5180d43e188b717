"""The rows of `speed.py`: our job, and the jobs that it is timed beside."""

from collections.abc import Iterator
from typing import Any, NamedTuple

CHEETAH, PENDULUM = "HalfCheetah-v5", "Pendulum-v1"


class Entry(NamedTuple):
    """A function of `jobs` with its arguments, and the worker that runs it.

    `tuned` has called `tune_threads`, as our command line does; `plain` has TensorFlow's own thread
    counts; `old` is `plain` on TensorFlow 2.15; `peers` has JAX and PyTorch.
    """

    worker: str
    job: str
    options: dict[str, Any]


class Row(NamedTuple):
    """The contenders take `rounds` turns of at least `seconds`. The unit `s` shows a duration."""

    label: str
    unit: str
    ours: Entry
    others: dict[str, Entry]
    seconds: float = 0.25
    rounds: int = 5


def entry(worker: str, job: str, **options: Any) -> Entry:
    """An `Entry`, with its options as keywords."""
    return Entry(worker, job, options)


def beside_stock(label: str, unit: str, job: str, worker: str = "plain", **options: Any) -> Row:
    """A row whose job takes `ours`, with nothing else changed."""
    ours, stock = (entry(worker, job, ours=side, **options) for side in (True, False))
    return Row(label, unit, ours, {"stock": stock})


def training() -> Iterator[Row]:
    """The loop of `tfa-ext train`."""

    def loop(label: str, others: list[str], precision: str = "float32", **case: Any) -> Row:
        per_step = case.get("envs", 1) * case.get("updates", 1)
        known = {
            "SBX": entry("peers", "sac.peer", library="sbx", **case),
            "SBX in blocks": entry(
                "peers", "sac.peer", library="sbx", block=max(round(100 / per_step), 1), **case
            ),
            "SB3": entry("peers", "sac.peer", library="stable_baselines3", **case),
            "stock": entry("plain", "sac.driver_loop", ours=False, **case),
            "stock in one graph": entry("plain", "sac.driver_loop", ours=False, fused=True, **case),
            "the product limit": entry("tuned", "sac.product_limit", **case),
        }
        ours = entry("tuned", "sac.ours", precision=precision, **case)
        label = f"Train {case['env']}, {case['width']}x{case['width']}{label}"
        return Row(label, "steps/s", ours, {name: known[name] for name in others}, 0.6)

    sbx = ["SBX", "SBX in blocks"]
    for width in (256, 64):
        for env in (PENDULUM, CHEETAH):
            yield loop(
                "",
                [*sbx, "SB3", "stock", "stock in one graph", "the product limit"],
                env=env,
                width=width,
            )
    for env in (PENDULUM, CHEETAH):
        yield loop(", bfloat16", sbx, "bfloat16", env=env, width=256)
    both = [*sbx, "stock in one graph"]
    yield loop(", batch 32", both, env="Hopper-v5", width=32, batch=32)
    yield loop(", batch 1,024", both, env="Ant-v5", width=512, batch=1024)
    yield loop(", 4 updates a step", both, env="Hopper-v5", width=128, updates=4)
    yield loop(
        ", 64 environments, 1 update for all",
        both,
        env="Ant-v5",
        width=256,
        envs=64,
        updates=1 / 64,
    )
    small = {"env": PENDULUM, "width": 64}
    ours, quiet = (entry("tuned", "sac.ours", summaries=on, **small) for on in (True, False))
    yield Row("Summaries, 64x64", "steps/s", ours, {"without them": quiet}, 0.2, 15)
    in_graph = entry("tuned", "sac.ours", env="tf/Pendulum", width=64)
    peer = entry("peers", "sac.peer", library="sbx", **small)
    yield Row("Train `tf/Pendulum`, 64x64", "steps/s", in_graph, {"SBX": peer}, 0.5)


def variants() -> Iterator[Row]:
    """Other spaces, and offline learning."""

    def online(label: str, others: dict[str, Entry], **spaces: str) -> Row:
        return Row(label, "updates/s", entry("tuned", "variants.online", **spaces), others, 0.5)

    continuous = {"6 continuous actions": entry("tuned", "variants.online")}
    yield online("Train with one of 6 actions", continuous, action="choice")
    yield online("Train with 6 elements of 3 choices", continuous, action="choices")
    sbx = {"SBX": entry("peers", "variants.sbx_leaves")}
    yield online("Train on 200 observation leaves", sbx, observation="leaves")
    sb3 = {
        name: entry("peers", "variants.sb3_images", shared=shared)
        for name, shared in (("SB3", False), ("SB3 with a shared encoder", True))
    }
    yield online("Train on 84x84x3 images", sb3, observation="image")
    stock = {"stock": entry("plain", "variants.cql_update", ours=False)}
    yield Row("Train CQL from a dataset", "updates/s", entry("tuned", "variants.offline"), stock)


def stock_scripts() -> Iterator[Row]:
    """Our agents in a TF-Agents script, where only the import has changed."""
    for env, width, batch in ((PENDULUM, 32, 32), (CHEETAH, 256, 256), ("Ant-v5", 512, 1024)):
        case: dict[str, Any] = {"env": env, "width": width, "batch": batch}
        size = f"{env}, {width}x{width}, batch {batch:,}"
        yield beside_stock(f"Stock's driver loop, {size}", "steps/s", "sac.driver_loop", **case)
        yield beside_stock(
            f"`agent.train`, `tf.function`, {size}", "calls/s", "sac.train_call", **case
        )
    eager = {"env": "Hopper-v5", "width": 256, "eager": True}
    yield beside_stock(
        "`agent.train`, eager, Hopper-v5, 256x256", "calls/s", "sac.train_call", **eager
    )
    yield beside_stock("CQL's `agent.train`, `tf.function`", "calls/s", "variants.cql_update")
    for mode in ("eager", "`tf.function`"):
        options: dict[str, Any] = {"env": "Ant-v5", "eager": mode == "eager"}
        yield beside_stock(
            f"`policy.action` of `make_sac_agent`, {mode}", "calls/s", "sac.action_call", **options
        )


def environments() -> Iterator[Row]:
    """Rollouts, and stock's environment classes."""
    tasks = [(name, 1024) for name in ("Pendulum", "CartPole", "Acrobot", "MountainCarContinuous")]
    for name, rows in [*tasks, ("Pendulum", 16)]:
        peer = {"gymnax": entry("peers", "environments.gymnax_control", name=name, rows=rows)}
        for mode in ("graph", "XLA"):
            ours = entry("tuned", "environments.control", name=name, mode=mode, rows=rows)
            yield Row(f"Rollout of `tf/{name}`, {rows:,} rows, {mode}", "steps/s", ours, peer)
    for mode in ("eager", "graph"):
        for data, rows in (("vector", 1), ("vector", 1024), ("leaves", 64), ("image", 64)):
            label = f"`RandomTFEnvironment`, {data}, batch {rows:,}, {mode}"
            options: dict[str, Any] = {"rows": rows, "mode": mode, "data": data}
            yield beside_stock(label, "steps/s", "environments.random_env", **options)
        label = f"A `BanditTFEnvironment` subclass, batch 64, {mode}"
        yield beside_stock(label, "steps/s", "environments.own_bandit", mode=mode)
        ours = entry("plain", "environments.linear_bandit", mode=mode)
        stock = {"stock": entry("plain", "environments.stock_bandit")}
        yield Row(f"`bandit/Linear`, batch 1,024, {mode}", "steps/s", ours, stock)
    for rows in (1, 64):
        label = f"Stock's driver on Pendulum-v1, batch {rows}"
        yield beside_stock(label, "steps/s", "environments.gym_driver", "old", rows=rows)


def records() -> Iterator[Row]:
    """Each way to write and read, on each kind of record."""
    ways: dict[str, tuple[str, dict[str, int]]] = {
        "arrays to a file": ("write", {}),
        "a file to batches": ("load", {}),
        "batched decoder": ("decode", {}),
        "observer, batch 256": ("observe", {}),
        "observer, batch 1": ("observe", {"batch": 1}),
        "one example": ("single", {}),
    }
    for data in ("vector", "dict", "leaves", "text", "image"):
        stock_data = f"stock_{data}" if data in ("dict", "text") else data
        for way, (job, options) in ways.items():
            ours = entry("old", f"records.{job}", ours=True, data=data, **options)
            stock = entry("old", f"records.{job}", ours=False, data=stock_data, **options)
            name = "stock at batch 1" if way.endswith("256") else "stock"
            yield Row(f"Records, {data}: {way}", "records/s", ours, {name: stock}, 0.15)
    ours, stock = (entry("old", f"environments.{job}") for job in ("collect", "stock_collect"))
    yield Row(
        "`collect tf/Pendulum --num-envs 1024`",
        "steps/s",
        ours,
        {"stock on one Gym Pendulum": stock},
        rounds=3,
    )


def evolution() -> Iterator[Row]:
    """Whole generations."""
    for width, episodes in ((32, 4), (32, 1), (64, 4)):
        ours, peer = (
            entry(worker, f"evolution.{job}", width=width, episodes=episodes)
            for worker, job in (("plain", "ours"), ("peers", "evosax"))
        )
        label = f"Evolve `tf/CartPole`, {width}x{width}, episodes: {episodes}"
        yield Row(label, "steps/s", ours, {"evosax": peer}, 0.5)


def commands() -> Iterator[Row]:
    """From the start of the process."""
    yield Row("`tfa-ext --help`", "s", entry("plain", "commands.run", arguments=["--help"]), {})
    # Each side's best of the same eight settings, found on other seeds.
    ours = entry(
        "plain",
        "commands.solve",
        side="ours",
        width=64,
        batch=128,
        rate=0.01,
        gamma=0.97,
        n_step=1,
        tau=0.05,
    )
    sbx = entry(
        "peers",
        "commands.solve",
        side="sbx",
        width=32,
        batch=128,
        rate=0.02,
        gamma=0.95,
        n_step=2,
        tau=0.1,
    )
    yield Row("Process start to a return of -200 on Pendulum-v1", "s", ours, {"SBX": sbx})
    for line in (
        "collect HalfCheetah-v5 --steps=400000 --out=data",
        "sweep Pendulum-v1 --trials=4 --seeds=1 --steps=10000 --hidden=64,64",
    ):
        one, two = (
            entry("plain", "commands.run", arguments=[*line.split(), f"--workers={n}"], cores=n)
            for n in (1, 2)
        )
        yield Row(
            f"`tfa-ext {line} --workers=2`", "s", two, {"one worker on one core": one}, rounds=1
        )


def rows() -> Iterator[Row]:
    """All of them."""
    for group in (training, variants, stock_scripts, environments, records, evolution, commands):
        yield from group()
