"""Every case of `make bench`: a workload of harness/, its settings, its peers and its targets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .case import CPU_COUNT, Case
from .implementations import (
    BASELINE_BUILD,
    BOBBIN,
    CPP,
    NATIVE,
    NON_SPINNING_POOLS,
    POOLS,
    SLEEPING_POOLS,
    Names,
    exclude_names,
)
from .targets import AnyTarget, LimitTarget, OverheadTarget, RatioTarget

MILLION = 1_000_000
JDK = ("jdk",)
SIZE_NAMES = ("small", "large")
CLOSURE_INTERFACES = {"bobbin-cpp": "C++", "bobbin-rust": "Rust"}
CPP_2X_TARGET = RatioTarget("C++ 2x the fastest C++ peer", 2, CPP, subject="bobbin-cpp")


def make_speedup_target(ratio: int, peers: Names) -> RatioTarget:
    return RatioTarget(f"{ratio}x the fastest peer", ratio, peers)


def make_feature_target(peers: Names) -> AnyTarget:
    plain = RatioTarget("", 0.5, ("bobbin-c",), baseline_case="throughput-2")
    alternatives = (plain, make_speedup_target(2, peers))
    return AnyTarget("within 2x of execute, or 2x the fastest peer", alternatives)


def generate_throughput_cases() -> Iterator[Case]:
    speedup = make_speedup_target(5, POOLS)
    cpp_overhead = RatioTarget("C++ within 20% of C", 1 / 1.2, ("bobbin-c",), subject="bobbin-cpp")
    for workers in (1, 2, 16):
        title, settings = "Empty tasks, pool of {workers}", {"n": MILLION, "workers": workers}
        case = Case(f"throughput-{workers}", title, "throughput", settings, POOLS)
        yield replace(case, targets=(speedup, cpp_overhead), interfaces=BOBBIN)
    for workers in (1, 2, 16):
        title = "{producers} producers, pool of {workers}"
        settings = {"n": MILLION, "workers": workers, "producers": 4}
        yield Case(f"producers-{workers}", title, "throughput", settings, POOLS, (speedup,))
    peers = ("jdk", "folly")
    for workers in (1, 2, 16):
        title = "Queue of {capacity:,}, pool of {workers}"
        settings = {"n": MILLION, "workers": workers, "capacity": 1024}
        case = Case(f"bounded-{workers}", title, "throughput", settings, peers)
        yield replace(case, targets=(make_speedup_target(2, peers),), is_default=workers == 2)
    targets = (
        RatioTarget("ahead of every peer", 1, POOLS),
        RatioTarget("submit p99.9 no worse than the best peer's", 1, POOLS, "submit_p999_ns"),
    )
    title = "{producers} producers, pool of {workers}"
    settings = {"n": MILLION, "workers": 256, "producers": 64, "sample_submits": 1}
    case = Case("oversubscribed", title, "throughput", settings, POOLS, targets)
    yield case
    yield replace(pin_case(case), is_default=False)


def pin_case(case: Case) -> Case:
    return replace(case, name=f"{case.name}-pinned", title=f"{case.title}, one CPU", is_pinned=True)


def generate_latency_cases() -> Iterator[Case]:
    blocking = ("{workers} workers, 1% sleep 1 ms", {"workers": 16, "long_sleep_ns": MILLION})
    empty = ("{workers} workers, empty tasks", {"workers": 2})
    mixed = (
        "{workers} workers, tasks of 1 and 100 µs",
        {"workers": 2, "work_ns": 1000, "long_work_ns": 100_000},
    )
    contended = ("{workers} workers, beside a busy thread", {"workers": 16, "background": 1})
    regression_targets = (
        RatioTarget("p50 no worse than the baseline build's", 1, (BASELINE_BUILD,), "p50_ns"),
        RatioTarget(
            "CPU no worse than the baseline build's", 1, (BASELINE_BUILD,), "worker_cpu_ns"
        ),
    )
    peers, sleeping_peers = (*POOLS, "mutex-pool"), (*SLEEPING_POOLS, "mutex-pool")
    for name, rate, task_count, (description, extra_settings) in (
        ("1k", 1000, 300, blocking),
        ("10k", 10_000, 1500, blocking),
        ("100k", 100_000, 15_000, blocking),
        ("500k", 500_000, 50_000, blocking),
        ("few-10k", 10_000, 1000, empty),
        ("few-100k", 100_000, 10_000, mixed),
        ("background-10k", 10_000, 1500, contended),
    ):
        ratio, relation = (2, "half of") if rate >= 100_000 else (1, "no worse than")
        text = f"p99 {relation} the best sleeping peer's"
        yield Case(
            f"latency-{name}",
            f"Latency at {{rate:,}}/s, {description}",
            "latency",
            {"n": task_count, "rate": rate, **extra_settings},
            peers,
            (RatioTarget(text, ratio, sleeping_peers, "p99_ns"),),
            regression_targets,
        )


def generate_feature_cases() -> Iterator[Case]:
    settings = {"n": MILLION, "workers": 2}
    target = RatioTarget("ahead of the JDK", 1, JDK)
    yield Case("hand-off", "Hand-off", "throughput", settings | {"hand_off": 1}, JDK, (target,))
    copy_peers = exclude_names(POOLS, "glib")
    for name, title, extra_settings, peers in (
        ("priorities", "Three priorities", {"priorities": 1}, ("jdk", "folly")),
        ("copy-24", "24 bytes copied", {"copy": 24}, copy_peers),
        ("copy-64", "64 bytes copied", {"copy": 64}, copy_peers),
        ("hooks", "With hooks", {"hooks": 1}, ("jdk", "folly", "taskflow")),
    ):
        case = Case(name, title, "throughput", settings | extra_settings, peers)
        yield replace(case, targets=(make_feature_target(peers),), is_default=name != "copy-24")
    title = "A capture with a destructor"
    case = Case("owning", title, "throughput", settings | {"copy": 16}, CPP, (CPP_2X_TARGET,))
    yield replace(case, interfaces=("bobbin-cpp",))
    target = RatioTarget("within 2x of a single-producer ring", 0.5, ("ring",))
    settings = {"n": MILLION, "workers": 1, "batch": 256}
    case = Case("batch", "Batches of {batch}", "throughput", settings, ("ring", "claiming-ring"))
    yield replace(case, targets=(target,), fixed_settings=("workers",))


def generate_option_cases() -> Iterator[Case]:
    caller_runs = {"n": MILLION, "capacity": 1024, "caller_runs": 1}
    measure_latency = {"n": MILLION, "measure_latency": 1}
    for name, title, workload, settings, peers in (
        ("caller-runs", "Caller runs past {capacity:,}", "throughput", caller_runs, JDK),
        ("measure-latency", "With measure_latency", "throughput", measure_latency, ()),
        ("deadlines", "With deadlines", "throughput", {"option": 1}, ()),
        ("callbacks", "With callbacks", "throughput", {"option": 2}, ()),
        ("delays", "{n:,} delays of 1 to 2 ms", "throughput", {"option": 3}, JDK),
        ("completions", "Completions, {window} in flight", "completions", {"window": 64}, JDK),
        ("completion", "Completions, one at a time", "completions", {"n": 2000, "window": 1}, JDK),
    ):
        targets = (make_speedup_target(2, peers),) if peers else ()
        case = Case(name, title, workload, {"n": 100_000} | settings, peers, targets)
        yield replace(case, fixed_settings=("window",) if name == "completion" else ())
    target = OverheadTarget("under 100 ns more than untraced", "throughput-2", 100)
    settings = {"n": MILLION, "workers": 2, "trace": 1}
    case = Case("trace", "With tracing", "throughput", settings, (), (target,))
    yield replace(case, required_symbol="bobbin_pool_start_trace")
    level = (RatioTarget("level with the JDK", 1, JDK),)
    yield Case("cancels", "Queue and cancel {n:,} tasks", "cancels", {"n": 100_000}, JDK, level)


def generate_cpu_bound_cases() -> Iterator[Case]:
    overhead = RatioTarget("half the best peer's overhead", 2, POOLS, "overhead_ns")
    settings = {"n": 25_000 * CPU_COUNT, "work_ns": 1000, "ideal_ms": 10}
    yield Case("work-1us", "Tasks of 1 µs", "throughput", settings, POOLS, (overhead,))
    level = (RatioTarget("level with the best peer", 1, POOLS),)
    for suffix, duration, work_ns in (
        ("10us", "10 µs", 10_000),
        ("100us", "100 µs", 100_000),
        ("1ms", "1 ms", MILLION),
    ):
        # 32 ms of work per core, in whole periods of the uneven pattern.
        settings = {"n": 32 * CPU_COUNT * MILLION // work_ns, "work_ns": work_ns}
        for prefix, title, uneven in (("work", "Tasks", 0), ("uneven", "Uneven tasks", 1)):
            name = f"{prefix}-{suffix}"
            case = Case(name, f"{title} of {duration}", "throughput", settings, POOLS, level)
            is_default = name in ("work-10us", "uneven-100us")
            yield replace(case, settings=settings | {"uneven": uneven}, is_default=is_default)


def generate_future_cases() -> Iterator[Case]:
    settings = {"n": 100_000}
    case = Case("round-trip", "Submit one task and wait", "round_trip", settings, POOLS)
    yield replace(case, targets=(make_speedup_target(10, POOLS),), interfaces=BOBBIN)
    yield replace(pin_case(case), targets=(RatioTarget("level with the fastest peer", 1, POOLS),))
    settings, peers = {"n": 50_000}, exclude_names(POOLS, "glib")
    targets = (make_speedup_target(2, peers), CPP_2X_TARGET)
    yield Case("futures", "{n:,} futures", "futures", settings, peers, targets, interfaces=BOBBIN)
    target = make_speedup_target(2, POOLS)
    yield Case("group", "A group of {n:,}", "group", settings, POOLS, (target,))
    peers, level = ("tbb", "taskflow", "rayon"), RatioTarget("level with oneTBB", 1, ("tbb",))
    yield Case("tree", "A tree of {n:,} tasks", "tree", {"n": 2**17 - 1}, peers, (level,))
    title, settings = "Recursion through {n:,} futures", {"n": 100_000}
    yield Case("recursion", title, "recursion", settings, ("tbb", "rayon"), is_default=False)


def generate_loop_cases() -> Iterator[Case]:
    peers = ("tbb", "rayon", "openmp")
    level = RatioTarget("level with oneTBB, rayon and OpenMP", 1, peers)
    sizes = {"1k": 1000, "100k": 100_000, "20m": 20 * MILLION}
    for kind, title, extra_settings, suffixes in (
        ("even", "Loop of {n:,} even items", {}, ("1k", "100k", "20m")),
        ("uneven", "Loop of {n:,} uneven items", {"uneven": 1}, ("1k", "100k", "20m")),
        ("alternating", "Two alternating loops of {n:,} items", {"alternate": 1}, ("1k", "100k")),
    ):
        for suffix in suffixes:
            settings = {"n": sizes[suffix], **extra_settings}
            yield Case(
                f"loop-{kind}-{suffix}", title, "loop", settings, (*peers, "taskflow"), (level,)
            )
    targets = tuple(
        replace(level, text=f"{language} {level.text}", subject=subject)
        for subject, language in CLOSURE_INTERFACES.items()
    )
    for suffix in ("1k", "100k", "20m"):
        title, settings = "Reduction of {n:,} items", {"n": sizes[suffix]}
        yield use_closures(Case(f"reduce-{suffix}", title, "reduce", settings, peers, targets))


def use_closures(case: Case) -> Case:
    interfaces = tuple(CLOSURE_INTERFACES)
    return replace(case, interfaces=interfaces, supported_interfaces=interfaces)


def generate_fork_join_cases() -> Iterator[Case]:
    fibonacci = Case(
        "join-fibonacci",
        "fib({n}) by join, with function pointers",
        "fibonacci",
        {"n": 32},
        ("rayon", "tbb"),
        (RatioTarget("2x rayon", 2, ("rayon",)), RatioTarget("8x oneTBB", 8, ("tbb",))),
        required_symbol="bobbin_join",
        growth_base=1.618,
    )
    yield fibonacci
    yield replace(
        use_closures(fibonacci),
        name="join-fibonacci-closures",
        title="fib({n}) by join, with closures",
        settings={"n": 32, "closures": 1},
        peers=("rayon", "tbb", "chili", "forte"),
        targets=tuple(
            RatioTarget(f"{language} 2x rayon", 2, ("rayon",), subject=subject)
            for subject, language in CLOSURE_INTERFACES.items()
        ),
    )
    peers = ("rayon", "tbb", "taskflow")
    level = (RatioTarget("level with rayon, oneTBB and Taskflow", 1, peers),)
    for workload, title, sizes, growth_base in (
        ("quicksort", "Quicksort of {n:,} keys", (10_000, MILLION), None),
        ("queens", "{n} queens", (8, 12), 5),
        ("tree_search", "Unbalanced tree search of {n:,} nodes", (2000, 200_000), None),
    ):
        for suffix, size in zip(SIZE_NAMES, sizes, strict=True):
            name = f"join-{workload.replace('_', '-')}-{suffix}"
            case = Case(name, title, workload, {"n": size}, peers, level)
            yield replace(case, required_symbol="bobbin_join", growth_base=growth_base)


def generate_composition_cases() -> Iterator[Case]:
    def generate_sizes(
        case: Case, sizes: tuple[int, int], subject: str = "bobbin-c"
    ) -> Iterator[Case]:
        for suffix, size in zip(SIZE_NAMES, sizes, strict=True):
            yield replace(
                case,
                name=f"{case.name}-{suffix}",
                settings={"n": size, **case.settings},
                targets=(replace(make_speedup_target(2, case.peers), subject=subject),),
                interfaces=(subject,),
                supported_interfaces=BOBBIN[BOBBIN.index(subject) :],
                required_symbol="bobbin_strand_new",  # released together with dependencies
            )

    peers: Names = ("taskflow", "taskflow-async", "tbb", "jdk")
    for shape, name in enumerate(("chain", "wavefront", "random")):
        title = f"{name.capitalize()} graph of {{n:,}} tasks"
        case = Case(f"graph-{name}", title, "graph", {"shape": shape}, peers)
        yield from generate_sizes(case, (1000, 50_000))
    peers = ("asio", "folly", "dispatch")
    for count, title in ((1, "one strand"), (1000, "{strands:,} strands")):
        case = Case(
            f"strands-{count}", "{n:,} tasks on " + title, "strands", {"strands": count}, peers
        )
        case = replace(case, fixed_settings=("strands",) if count == 1 else ())
        yield from generate_sizes(case, (2000, 100_000))
    title = "Ordered pipeline of {n:,} items"
    case = Case("pipeline", title, "pipeline", {"window": 64}, ("htslib", "tbb"))
    yield from generate_sizes(case, (1000, 100_000))
    case = Case("then", "A chain of {n:,} continuations", "continuations", {}, ("folly",))
    yield from generate_sizes(case, (1000, 50_000), "bobbin-cpp")


def generate_wakeup_cases() -> Iterator[Case]:
    level = "level with the best sleeping peer"
    targets = (
        RatioTarget(f"wake-up {level}", 1, SLEEPING_POOLS, "wake_ns"),
        RatioTarget(f"CPU {level}", 1, SLEEPING_POOLS, "cpu_ns"),
    )
    title = "One task per millisecond"
    yield Case("low-rate", title, "low_rate", {"n": 50}, POOLS, targets)
    target = RatioTarget("wake-up as fast as oneTBB's", 1, ("tbb",), "wake_ns")
    settings = {"n": 50, "spin_ns": 10 * MILLION}
    yield Case("spin", f"{title}, spinning", "low_rate", settings, ("tbb",), (target,))
    peers = NON_SPINNING_POOLS
    cpu = RatioTarget("no more CPU than that peer", 1, peers, "cpu_ns", selection_metric="ns")
    for size, ratio, relation in ((10, 1, "ahead of"), (100, 1, "ahead of"), (10_000, 2, "2x")):
        targets = (RatioTarget(f"{relation} the fastest non-spinning peer", ratio, peers), cpu)
        yield Case(f"burst-{size}", "Bursts of {n:,}", "bursts", {"n": size}, POOLS, targets)
    title, settings = "Bursts of {n:,}, as groups", {"n": 10, "group": 1}
    yield Case("burst-group", title, "bursts", settings, POOLS, is_default=False)
    case = Case("idle", "Idle for {ms:,} ms", "idle", {"ms": 500, "warmup_ms": 20}, NATIVE)
    yield replace(case, targets=(LimitTarget("no wake-ups", "wakeups", 0),), is_deterministic=True)


def generate_resource_cases() -> Iterator[Case]:
    released = LimitTarget("90% of the memory released", "retained_percent", 10)
    size = LimitTarget("32 bytes per task, to the nearest byte", "bytes", 32.5)
    case = Case("backlog", "{n:,} queued tasks", "backlog", {"n": MILLION}, NATIVE)
    yield replace(case, targets=(size, released), is_deterministic=True)
    targets = (RatioTarget("2x the JDK's scheduled pool", 2, JDK), released)
    yield Case("timers", "Set and cancel {n:,} timers", "timers", {"n": MILLION}, JDK, targets)
    target = RatioTarget("ahead of the JDK and GLib", 1, ("jdk", "glib"))
    title, settings = "{n:,} sleeps of 1 ms, 0 to {workers} threads", {"n": 10_000, "workers": 256}
    yield Case("blocking", title, "blocking", settings, ("jdk", "glib", "folly"), (target,))
    target = RatioTarget("within 20% of pthread_create and join", 1 / 1.2, ("pthread",))
    peers = ("pthread", "asio", "folly", "taskflow")
    title, settings = "Create a pool, run one task, free it", {"n": 10_000, "workers": 1}
    yield Case("lifecycle", title, "lifecycle", settings, peers, (target,))


CASE_GENERATORS = (
    generate_throughput_cases,
    generate_latency_cases,
    generate_feature_cases,
    generate_option_cases,
    generate_cpu_bound_cases,
    generate_future_cases,
    generate_loop_cases,
    generate_fork_join_cases,
    generate_composition_cases,
    generate_wakeup_cases,
    generate_resource_cases,
)
CASES = {case.name: case for generate_cases in CASE_GENERATORS for case in generate_cases()}
