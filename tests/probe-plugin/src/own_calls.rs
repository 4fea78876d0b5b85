//! Uses HIP, HSA and ROCTx itself while the program's kernels are in flight: in a callback, in
//! `on_records`, and on a thread of its own. The option `module` names a code object to launch.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::Once;

use libloading::os::unix::Library;
use rocscope_plugin::prelude::*;

use crate::support::{TIMEOUT, Tally, is_cue, kernel_name};

type Handle = *mut c_void;

/// Calls a function that the program has loaded, and gives its `int`.
macro_rules! call {
    ($function:ident($($argument:expr => $type:ty),*)) => {{
        let program = Library::this();
        let function = program.get::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($function));
        function.expect("the program has it")($($argument),*)
    }};
}

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct OwnCalls {
    module: CString,
    in_records: Once,
    seen: Tally,
    reentered: Tally,
    rounds: Tally,
}

impl OwnCalls {
    fn note(&self, operation: Operation) {
        if IS_INSIDE.get() {
            self.reentered.add(operation);
        }
    }

    fn use_the_runtimes(&self, place: &str) {
        let (mut module, mut kernel, mut out): (Handle, Handle, Handle) =
            (null_mut(), null_mut(), null_mut());
        let mut arguments = [(&raw mut out).cast()];
        let (mut count, mut version) = (0, 0_u16);
        IS_INSIDE.set(true);
        // SAFETY: the types are those of ROCm's headers, and each pointer is to a live value.
        let statuses = unsafe {
            [
                call!(hipGetDeviceCount(&mut count => *mut i32)),
                call!(hsa_system_get_info(0 => u32, &mut version => *mut u16)),
                call!(roctxRangePushA(c"own".as_ptr() => *const c_char)),
                call!(hipModuleLoad(&mut module => *mut Handle, self.module.as_ptr() => *const c_char)),
                call!(hipModuleGetFunction(
                    &mut kernel => *mut Handle, module => Handle, c"from_module".as_ptr() => *const c_char
                )),
                call!(hipModuleLaunchKernel(
                    kernel => Handle, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32,
                    0 => u32, null_mut() => Handle, arguments.as_mut_ptr() => *mut Handle,
                    null_mut() => Handle
                )),
                call!(hipDeviceSynchronize()),
                call!(roctxRangePop()),
            ]
        };
        IS_INSIDE.set(false);
        assert_eq!((statuses, count, version), ([0; 8], 2, 1));
        self.rounds.add(place);
    }
}

impl Plugin for OwnCalls {
    fn start(host: &Host) -> Result<Self> {
        let all = [Domain::Hsa, Domain::Marker, Domain::KernelDispatch, Domain::CodeObject];
        let context = host.context().callbacks(all).callbacks(Table::HipRuntime);
        context.records(PluginOp::Instant).start()?;
        let module = CString::new(host.option::<String>("module")?.ok_or("name a module")?)?;
        let (seen, reentered, rounds) = Default::default();
        Ok(Self { module, in_records: Once::new(), seen, reentered, rounds })
    }

    fn on_enter(&self, call: &mut Call) {
        self.note(call.operation());
        if call.operation().domain() != Domain::Hsa {
            self.seen.add(call.operation());
        }
        if is_cue(call, "launched") {
            let host = call.host();
            self.use_the_runtimes("callback");
            std::thread::scope(|scope| {
                scope.spawn(|| host.untraced(|| self.use_the_runtimes("thread")));
            });
            host.instant("now in on_records");
            host.flush(TIMEOUT);
        }
    }

    fn on_event(&self, event: &mut Event) {
        let record = event.record();
        self.note(record.operation());
        if let Some(dispatch) = record.payload::<Dispatch>() {
            let name = kernel_name(event.host().process(), &dispatch);
            self.seen.add(format_args!("{} of {name}", record.operation()));
        }
    }

    fn on_records(&self, _records: &Records) {
        self.in_records.call_once(|| self.use_the_runtimes("on_records"));
    }

    fn finish(&self, host: &Host) {
        self.rounds.print(host, "used the runtimes in");
        self.seen.print(host, "saw");
        self.reentered.print(host, "re-entered by");
    }
}
