//! The gate's two error rates, on seeded runs that vary as real ones do.
//!
//! docs/diff.md has the figures. `ROCSCOPE_TEST_RUNS=250` with `--nocapture` measures them again.

use super::*;

const LIMIT: Option<f64> = Some(0.1);
const STEPS: u64 = 40;
/// The planted slowdown, as a share of a step.
const SLOWDOWN: f64 = 0.15;

/// How a program spends its step, and how its machine behaves.
#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    /// The times of a layer's two kernels, and of the host's own code before a step's three layers.
    kernel_ns: [f64; 2],
    host_ns: f64,
    /// The share of the steps in which the host is held up, at most. Each run has its own.
    load: f64,
    /// Whether most waits end late, as their thread finds no core.
    wakes_late: bool,
    /// The share of the runs in which the host does everything [`SLOW_HOST`] times as slowly.
    slow_runs: f64,
}

const SLOW_HOST: f64 = 1.7;

const GPU_BOUND: Workload = Workload {
    name: "bound by the GPU",
    kernel_ns: [3e6, 2e5],
    host_ns: 4e5,
    load: 0.1,
    wakes_late: false,
    slow_runs: 0.0,
};
const HOST_BOUND: Workload =
    Workload { name: "bound by the host", kernel_ns: [3e5, 2e4], host_ns: 9e6, ..GPU_BOUND };
const LOADED: Workload = Workload {
    name: "on a loaded machine",
    kernel_ns: [2e6, 1e5],
    host_ns: 3.7e6,
    load: 0.7,
    ..GPU_BOUND
};
const WAKING_LATE: Workload = Workload {
    name: "with short steps that wake late",
    kernel_ns: [5e5, 2e4],
    host_ns: 4e5,
    wakes_late: true,
    ..GPU_BOUND
};

#[derive(Clone, Copy, PartialEq)]
enum Plant {
    Nothing,
    SlowerKernel,
    NewKernel,
    HostCode,
    Copy,
}

/// A factor around 1, whose logarithm is normal with this standard deviation.
fn factor(random: &mut Rng, deviation: f64) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    (deviation * radius * (std::f64::consts::TAU * random.f64()).cos()).exp()
}

/// Whole runs vary by 1% on the GPU and 1.5% on the host, and single events by 3% and 4%. One kernel
/// in 200 takes three times as long, and the first step compiles for up to 3 s.
fn run(workload: Workload, plant: Plant, seed: u64) -> Saved {
    let random = &mut Rng::with_seed(seed);
    let (gpu_speed, host_speed) = (factor(random, 0.01), factor(random, 0.015));
    let load = workload.load * random.f64();
    let host_speed = host_speed * if random.f64() < workload.slow_runs { SLOW_HOST } else { 1.0 };
    // From 60% to all of a run's waits end late, and in one run of five even the others do a little.
    let late_share = if workload.wakes_late { 0.6 + 0.4 * random.f64() } else { 0.0 };
    let wake_ns = if workload.wakes_late && random.u64(..5) == 0 { 2.5e5 } else { 1e4 };
    let step_ns = workload.host_ns + 3.0 * workload.kernel_ns.iter().sum::<f64>();
    let extra_ns = |wanted: Plant| if plant == wanted { SLOWDOWN * step_ns } else { 0.0 };
    let on_gpu = |random: &mut Rng, ns: f64| {
        let outlier = if random.u64(..200) == 0 { 3.0 } else { 1.0 };
        (ns * gpu_speed * factor(random, 0.03) * outlier) as u64
    };

    let launch = |program: &mut Program, random: &mut Rng, symbol: &str, ns: f64| {
        program.call(HipOp::LaunchKernel, (4e3 * host_speed * factor(random, 0.2)) as u64);
        let start = program.done.max(program.now);
        program.done = start + on_gpu(random, ns);
        program.kernel_at(symbol, start, program.done);
    };

    let mut program = Program::new();
    for step in 0..STEPS {
        program.range(&format!("step {step}"), |program| {
            let mut host_ns =
                (workload.host_ns + extra_ns(Plant::HostCode)) * host_speed * factor(random, 0.04);
            if step == 0 {
                host_ns += 3e9 * random.f64();
            } else if random.f64() < load {
                host_ns -= step_ns / 2.0 * (1.0 - random.f64()).ln();
            }
            program.range("load", |program| program.compute(host_ns as u64));
            let copy_ns = ((2e4 + extra_ns(Plant::Copy)) * factor(random, 0.05)) as u64;
            program.call(HipOp::MemcpyAsync, 5 * US);
            program.copy_at(20 * copy_ns, program.now, program.now + copy_ns);
            program.done = program.now + copy_ns;
            for layer in 0..3 {
                program.range(&format!("layer {layer}"), |program| {
                    let large_ns = workload.kernel_ns[0] + extra_ns(Plant::SlowerKernel) / 3.0;
                    launch(program, random, "gemm", large_ns);
                    launch(program, random, "norm", workload.kernel_ns[1]);
                });
            }
            if plant == Plant::NewKernel {
                launch(program, random, "cast", extra_ns(Plant::NewKernel));
            }
            let mut late_ns = wake_ns * factor(random, 0.5);
            if random.f64() < late_share {
                late_ns += 4e6 * random.f64();
            }
            program.wait(HipOp::DeviceSynchronize, late_ns as u64);
        });
    }
    program.saved()
}

/// Each run of one list is compared with a few of another, so that few runs make many pairs.
fn failures_in_100(a: &[Saved], b: &[Saved]) -> f64 {
    const PARTNERS: usize = 4;
    let pairs = (0..b.len()).flat_map(|index| (1..=PARTNERS).map(move |offset| (index, offset)));
    let fails = |(index, offset): &(usize, usize)| {
        compare(&a[(index + offset) % a.len()], &b[*index], &[], LIMIT).has_failed()
    };
    100.0 * pairs.filter(fails).count() as f64 / (b.len() * PARTNERS) as f64
}

/// The false alarms, and the catches of these slowdowns, in 100.
fn rates(workload: Workload, plants: &[Plant]) -> [f64; 2] {
    let count = std::env::var("ROCSCOPE_TEST_RUNS").map_or(25, |runs| runs.parse().unwrap());
    let same = Vec::from_iter((0..count).map(|seed| run(workload, Plant::Nothing, seed)));
    let slower = |seed: u64| run(workload, plants[seed as usize % plants.len()], seed);
    let slower = Vec::from_iter((count..2 * count).map(slower));
    let [alarms, catches] = [&same, &slower].map(|later| failures_in_100(&same, later));
    println!("{}: {alarms:.1} false alarms and {catches:.1} catches in 100", workload.name);
    [alarms, catches]
}

#[test]
fn the_gate_raises_at_most_1_false_alarm_in_100_and_catches_95_slowdowns_in_100() {
    let plants = [Plant::SlowerKernel, Plant::NewKernel, Plant::HostCode, Plant::Copy];
    let rates = [GPU_BOUND, HOST_BOUND, LOADED, WAKING_LATE].map(|it| rates(it, &plants));
    assert!(rates.iter().all(|[alarms, catches]| *alarms <= 1.0 && *catches >= 95.0), "{rates:?}");
}

#[test]
fn a_host_with_two_speeds_raises_no_more_false_alarms_and_hides_no_slower_kernel() {
    let workload = Workload { name: "on a host with two speeds", slow_runs: 0.25, ..HOST_BOUND };
    let [alarms, catches] = rates(workload, &[Plant::SlowerKernel, Plant::NewKernel]);
    assert!(alarms <= 1.0 && catches >= 95.0, "{alarms} {catches}");
}
