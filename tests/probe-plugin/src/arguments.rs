//! Prints the program's own calls between two marks, with listed and with typed arguments.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::prelude::*;

use crate::support::is_cue;

#[derive(Default)]
pub(crate) struct Arguments {
    /// The thread that is between the marks, or 0.
    thread: AtomicU32,
}

impl Plugin for Arguments {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks([Domain::Hip, Domain::Hsa, Domain::Marker]).start()?;
        Ok(Self::default())
    }

    fn on_enter(&self, call: &mut Call) {
        if is_cue(call, "arguments end") {
            self.thread.store(0, Relaxed);
        }
    }

    fn on_exit(&self, call: &mut Call) {
        // Every call's are read, also of those that are not printed.
        let listed: Vec<String> = call.arguments().map(|argument| argument.to_string()).collect();
        let result = call.result().expect("it has returned");
        let is_launch = call.operation() == HipOp::LaunchKernel;
        if call.parent_id().is_none() && (call.thread() == self.thread.load(Relaxed) || is_launch) {
            let (host, name) = (call.host(), call.operation());
            host.print(format_args!("listed {name}: ({}) = {result}", listed.join(", ")));
            let types: Vec<&str> = call.arguments().map(|argument| argument.c_type).collect();
            host.print(format_args!("types {name}: {}", types.join(", ")));
            typed(call).inspect(|typed| host.print(format_args!("typed {name}: {typed}")));
        }
        if is_cue(call, "arguments begin") {
            self.thread.store(call.thread(), Relaxed);
        }
    }
}

fn typed(call: &Call) -> Option<String> {
    Some(if let Some(malloc) = call.args::<hip::Malloc>() {
        assert_eq!(call.host().read::<u64>(Address(8)), None);
        format!("{} {}", malloc.size, call.host().read::<Address>(malloc.ptr)?)
    } else if let Some(copy) = call.args::<hip::Memcpy>() {
        assert_eq!(copy.kind, hip::MemcpyKind::HOST_TO_DEVICE);
        format!("{} {} {} {}", copy.dst, copy.src, copy.size_bytes, copy.kind)
    } else if let Some(set) = call.args::<hip::SetDevice>() {
        assert_eq!(call.returned::<hip::Malloc>(), None);
        format!("{} {}", set.device_id, call.returned::<hip::SetDevice>()?)
    } else if let Some(name) = call.returned::<hip::GetErrorName>() {
        name.0?
    } else if let Some(format) = call.returned::<hip::CreateChannelDesc>() {
        let fields = format.0.as_chunks().0.iter().map(|field| i32::from_le_bytes(*field));
        format!("{:?}", fields.collect::<Vec<i32>>())
    } else if let Some(malloc) = call.args::<hip::Malloc3D>() {
        format!("{:?}", malloc.extent)
    } else if let Some(launch) = call.args::<hip::LaunchKernel>() {
        format!("{} {}", launch.num_blocks, launch.dim_blocks)
    } else if let Some(isa) = call.args::<hsa::IsaFromName>() {
        isa.name.0?
    } else if let Some(store) = call.args::<hsa::SignalStoreRelaxed>() {
        format!("{} {}", store.signal, store.value)
    } else if let Some(mark) = call.args::<roctx::MarkA>() {
        format!("{:?} {:?}", mark.message.0, call.text_bytes().and_then(<[u8]>::last))
    } else {
        call.returned::<roctx::RangeStartA>()?.to_string()
    })
}
