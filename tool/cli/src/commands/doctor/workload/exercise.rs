//! The self-test's work on one GPU: a phase for each thing that rocscope assumes of hardware.
//!
//! The kernels are compiled here by hiprtc, which comes with HIP, so they suit any GPU. Where that
//! fails, HIP's own fill kernel stands in for them. Nothing is freed, as the process then ends.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::time::Duration;

use anyhow::{Result, anyhow};
use libloading::os::unix::Library;
use rocscope_core::clock::now_ns;
use rocscope_hip_sys::{
    hipDeviceAttributeWallClockRate, hipDeviceProp_tR0600, hipMemcpyDefault,
    hipStreamCaptureModeGlobal,
};
use serde::{Deserialize, Serialize};

use super::Compiler;
use super::library::{loaded_path, open};
use super::probe::HIP;

/// More than the 16,384 packets of HIP's rings.
pub(crate) const BURST: usize = 20_000;
/// More than HIP's four hardware queues, which their streams then share.
pub(crate) const THREADS: usize = 8;
pub(crate) const THREAD_LAUNCHES: usize = 1000;
pub(crate) const GRAPH_NODES: usize = 300;
pub(crate) const GRAPH_LAUNCHES: usize = 3;
pub(crate) const COPY_BYTES: usize = 16 << 20;
pub(crate) const SPIN_KERNEL: &str = "rocscope_spin";
pub(crate) const SPIN_TIME: Duration = Duration::from_millis(10);

const ROUNDS: usize = 50;
const SPIN_PAIRS: usize = 10;
/// Keeps phases apart in the trace, and spreads the rounds over time in which clocks can drift.
const PAUSE: Duration = Duration::from_millis(10);

const SOURCE: &CStr = cr#"
extern "C" __global__ void rocscope_count(unsigned *count, long long) { atomicAdd(count, 1u); }
extern "C" __global__ void rocscope_spin(unsigned *, long long ticks) {
    long long start = wall_clock64();
    while (wall_clock64() - start < ticks) {}
}"#;

const NON_BLOCKING: c_uint = 1;

/// From before some work was asked for to after it was waited for, on `CLOCK_BOOTTIME`.
pub(crate) type Span = Range<u64>;

/// What the workload knows without the tracer.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Exercised {
    /// It got no further than the compiler, which ends the process on some of its errors.
    pub(crate) is_compiling: bool,
    /// Why there are no kernels of our own.
    pub(crate) compiler_fault: Option<String>,
    pub(crate) burst: Span,
    /// What the burst's kernels have counted up to.
    pub(crate) counted: usize,
    pub(crate) threads: Span,
    pub(crate) graph: Span,
    /// One kernel each.
    pub(crate) rounds: Vec<Span>,
    /// One spin between two events, and the time that HIP gives for those.
    pub(crate) timed: Span,
    pub(crate) event_ns: u64,
    /// Spins on two streams.
    pub(crate) pairs: Span,
    /// To the GPU, within it, and back.
    pub(crate) copies: Span,
    pub(crate) are_copies_right: bool,
}

/// Any of HIP's handles, or an address.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Handle(usize);

struct Gpu {
    hip: &'static Library,
    number: c_int,
    counter: Handle,
    /// The kernels of [`SOURCE`], in its order.
    kernels: Option<[Handle; 2]>,
    spin_ticks: i64,
}

pub(super) fn run(
    number: c_int,
    compiler: Compiler,
    save: impl Fn(&Exercised) -> Result<()>,
) -> Result<()> {
    let hip = open(HIP, None)?;
    let mut gpu = Gpu { hip, number, counter: Handle(0), kernels: None, spin_ticks: 0 };
    gpu.select()?;
    gpu.counter = gpu.allocate(size_of::<u32>())?;
    let mut compiler_fault = None;
    if compiler == Compiler::Use {
        save(&Exercised { is_compiling: true, ..Exercised::default() })?;
        compiler_fault = gpu.compile().err().map(|error| format!("{error:#}"));
        save(&Exercised::default())?;
    }
    let streams: Vec<Handle> = (0..THREADS).map(|_| gpu.stream(0)).collect::<Result<_>>()?;
    let stream = streams[0];

    let before = gpu.count()?;
    let burst = phase(|| gpu.run_kernels(stream, BURST))?;
    let counted = gpu.count()?.wrapping_sub(before) as usize;
    let threads = gpu.share_queues(&streams)?;
    let graph = gpu.replay_graph(stream)?;
    let rounds =
        (0..ROUNDS).map(|_| phase(|| gpu.run_kernels(stream, 1))).collect::<Result<_>>()?;
    let (timed, event_ns) = gpu.spin_between_events(stream)?;
    // A stream of another priority has a hardware queue of its own.
    let pair = [stream, gpu.stream(-1)?];
    let pairs = phase(|| {
        pair.repeat(SPIN_PAIRS).into_iter().try_for_each(|stream| gpu.launch(stream, true))?;
        pair.into_iter().try_for_each(|stream| gpu.wait(stream))
    })?;
    let (copies, are_copies_right) = gpu.copy_around(stream)?;
    save(&Exercised {
        is_compiling: false,
        compiler_fault,
        burst,
        counted,
        threads,
        graph,
        rounds,
        timed,
        event_ns,
        pairs,
        copies,
        are_copies_right,
    })
}

fn phase(work: impl FnOnce() -> Result<()>) -> Result<Span> {
    std::thread::sleep(PAUSE);
    let start = now_ns();
    work()?;
    let span = start..now_ns();
    std::thread::sleep(PAUSE);
    Ok(span)
}

/// The phases.
impl Gpu {
    fn run_kernels(&self, stream: Handle, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.launch(stream, false))?;
        self.wait(stream)
    }

    /// With each new hardware queue, the driver maps all the others anew.
    fn share_queues(&self, streams: &[Handle]) -> Result<Span> {
        phase(|| {
            std::thread::scope(|scope| {
                let start = |&stream: &Handle| {
                    scope.spawn(move || {
                        self.select().and_then(|()| self.run_kernels(stream, THREAD_LAUNCHES))
                    })
                };
                let threads: Vec<_> = streams.iter().map(start).collect();
                [1, -1, 1, -1]
                    .into_iter()
                    .try_for_each(|priority| self.bare_stream(priority).map(drop))?;
                let mut ends = threads.into_iter().map(|thread| thread.join());
                ends.try_for_each(|end| end.map_err(|_| anyhow!("a thread panicked"))?)
            })
        })
    }

    fn replay_graph(&self, stream: Handle) -> Result<Span> {
        let mut graph = Handle(0);
        let mut executable = Handle(0);
        // SAFETY: the types are HIP's, the stream is live, and HIP writes one handle each time.
        unsafe {
            call!(self.hip, hipStreamBeginCapture(stream => Handle, hipStreamCaptureModeGlobal => c_uint))?;
            (0..GRAPH_NODES).try_for_each(|_| self.launch(stream, false))?;
            call!(self.hip, hipStreamEndCapture(stream => Handle, &mut graph => *mut Handle))?;
            call!(self.hip, hipGraphInstantiateWithFlags(
                &mut executable => *mut Handle, graph => Handle, 0 => u64
            ))?;
            phase(|| {
                for _ in 0..GRAPH_LAUNCHES {
                    call!(self.hip, hipGraphLaunch(executable => Handle, stream => Handle))?;
                }
                self.wait(stream)
            })
        }
    }

    fn spin_between_events(&self, stream: Handle) -> Result<(Span, u64)> {
        let mut first = Handle(0);
        let mut second = Handle(0);
        let mut milliseconds = 0_f32;
        // SAFETY: the types are HIP's, the stream is live, and HIP writes one value each time.
        unsafe {
            call!(self.hip, hipEventCreate(&mut first => *mut Handle))?;
            call!(self.hip, hipEventCreate(&mut second => *mut Handle))?;
            let span = phase(|| {
                call!(self.hip, hipEventRecord(first => Handle, stream => Handle))?;
                self.launch(stream, true)?;
                call!(self.hip, hipEventRecord(second => Handle, stream => Handle))?;
                call!(self.hip, hipEventSynchronize(second => Handle))
            })?;
            call!(self.hip, hipEventElapsedTime(
                &mut milliseconds => *mut f32, first => Handle, second => Handle
            ))?;
            Ok((span, (f64::from(milliseconds) * 1e6) as u64))
        }
    }

    fn copy_around(&self, stream: Handle) -> Result<(Span, bool)> {
        let mut pinned: *mut u8 = null_mut();
        // SAFETY: the types are HIP's. Every buffer has that many bytes, and the host's two are not
        // touched between the first copy and the wait.
        unsafe {
            call!(self.hip, hipHostMalloc(
                &mut pinned => *mut *mut u8, 2 * COPY_BYTES => usize, 0 => c_uint
            ))?;
            let back = pinned.add(COPY_BYTES);
            pinned.write_bytes(0x5a, COPY_BYTES);
            back.write_bytes(0, COPY_BYTES);
            let [from, to] = [pinned, back].map(|buffer| Handle(buffer.expose_provenance()));
            let stations = [from, self.allocate(COPY_BYTES)?, self.allocate(COPY_BYTES)?, to];
            let span = phase(|| {
                for leg in stations.windows(2) {
                    call!(self.hip, hipMemcpyAsync(
                        leg[1] => Handle, leg[0] => Handle, COPY_BYTES => usize,
                        hipMemcpyDefault => c_uint, stream => Handle
                    ))?;
                }
                self.wait(stream)
            })?;
            let [sent, received] =
                [pinned, back].map(|at| std::slice::from_raw_parts(at, COPY_BYTES));
            Ok((span, sent == received))
        }
    }
}

/// HIP's functions. In each block the types are HIP's, the handles are live, and a pointer is to a
/// value of the size that HIP writes.
impl Gpu {
    fn select(&self) -> Result<()> {
        // SAFETY: as above.
        unsafe { call!(self.hip, hipSetDevice(self.number => c_int)) }
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        let mut address = Handle(0);
        // SAFETY: as above.
        unsafe { call!(self.hip, hipMalloc(&mut address => *mut Handle, bytes => usize)) }?;
        Ok(address)
    }

    /// Makes a stream and runs a kernel on it, so that HIP has nothing left to set up during a
    /// phase.
    fn stream(&self, priority: c_int) -> Result<Handle> {
        let stream = self.bare_stream(priority)?;
        self.run_kernels(stream, 1).map(|()| stream)
    }

    fn bare_stream(&self, priority: c_int) -> Result<Handle> {
        let mut stream = Handle(0);
        // SAFETY: as above.
        unsafe {
            call!(self.hip, hipStreamCreateWithPriority(
                &mut stream => *mut Handle, NON_BLOCKING => c_uint, priority => c_int
            ))
        }?;
        Ok(stream)
    }

    fn wait(&self, stream: Handle) -> Result<()> {
        // SAFETY: as above.
        unsafe { call!(self.hip, hipStreamSynchronize(stream => Handle)) }
    }

    fn count(&self) -> Result<u32> {
        let mut count = 0_u32;
        // SAFETY: as above.
        unsafe {
            call!(self.hip, hipMemcpy(
                &mut count => *mut u32, self.counter => Handle, size_of::<u32>() => usize,
                hipMemcpyDefault => c_uint
            ))
        }?;
        Ok(count)
    }

    fn launch(&self, stream: Handle, spins: bool) -> Result<()> {
        let arguments = [(&raw const self.counter).cast(), (&raw const self.spin_ticks).cast()];
        // SAFETY: as above. The arguments are those of both kernels, and HIP copies them.
        unsafe {
            match self.kernels {
                Some(kernels) => call!(self.hip, hipModuleLaunchKernel(
                    kernels[usize::from(spins)] => Handle,
                    1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint, 1 => c_uint,
                    0 => c_uint, stream => Handle, arguments.as_ptr() => *const *const c_void,
                    0 => usize
                )),
                None => call!(self.hip, hipMemsetAsync(
                    self.counter => Handle, 0 => c_int, size_of::<u32>() => usize, stream => Handle
                )),
            }
        }
    }

    fn compile(&mut self) -> Result<()> {
        let mut properties = hipDeviceProp_tR0600::default();
        let mut kilohertz = 0;
        let mut module = Handle(0);
        let mut kernels = [Handle(0); 2];
        // SAFETY: as above. The architecture's name ends in a NUL, and the code is never freed.
        unsafe {
            call!(self.hip, hipGetDevicePropertiesR0600(
                &mut properties => *mut hipDeviceProp_tR0600, self.number => c_int
            ))?;
            call!(self.hip, hipDeviceGetAttribute(
                &mut kilohertz => *mut c_int, hipDeviceAttributeWallClockRate => c_uint,
                self.number => c_int
            ))?;
            let code = compile_for(CStr::from_ptr(properties.gcnArchName.as_ptr()).to_str()?)?;
            call!(self.hip, hipModuleLoadData(
                &mut module => *mut Handle, code.leak().as_ptr() => *const u8
            ))?;
            for (kernel, name) in kernels.iter_mut().zip([c"rocscope_count", c"rocscope_spin"]) {
                call!(self.hip, hipModuleGetFunction(
                    kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char
                ))?;
            }
        }
        self.spin_ticks = i64::from(kilohertz) * SPIN_TIME.as_millis() as i64;
        self.kernels = Some(kernels);
        Ok(())
    }
}

fn compile_for(architecture: &str) -> Result<Vec<u8>> {
    let hiprtc = open("libhiprtc.so", loaded_path(HIP).as_deref())?;
    let target = CString::new(format!("--offload-arch={architecture}"))?;
    let options = [target.as_ptr()];
    let mut program = Handle(0);
    let mut bytes = 0;
    // SAFETY: the types are hiprtc's, the strings outlive the calls, and the code has its room.
    unsafe {
        call!(hiprtc, hiprtcCreateProgram(
            &mut program => *mut Handle, SOURCE.as_ptr() => *const c_char,
            c"self_test.hip".as_ptr() => *const c_char, 0 => c_int,
            null() => *const c_void, null() => *const c_void
        ))?;
        call!(hiprtc, hiprtcCompileProgram(
            program => Handle, 1 => c_int, options.as_ptr() => *const *const c_char
        ))?;
        call!(hiprtc, hiprtcGetCodeSize(program => Handle, &mut bytes => *mut usize))?;
        let mut code = vec![0; bytes];
        call!(hiprtc, hiprtcGetCode(program => Handle, code.as_mut_ptr() => *mut u8))?;
        Ok(code)
    }
}
