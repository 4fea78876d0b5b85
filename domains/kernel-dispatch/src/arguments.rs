//! The bytes that a kernel is given.
//!
//! A program may reuse a packet's argument buffer as soon as the kernel has run, so we copy it before
//! the packet is published. The record is written after the queue's lock has been released, together
//! with the enqueue callbacks.

use rocscope_code_object::LoadedKernel;
use rocscope_core::os::read_device_memory;
use rocscope_core::{Domain, Origin, RuntimeTable, Tracer};
use rocscope_plugin::{KernelInfo, QueueInfo, Reason};

use crate::ARGUMENTS;
use crate::kernel::Kernel;
use crate::known_kernel::KnownKernel;
use crate::packet::Packet;

/// The domain of kernels' arguments. The hooks of [`KernelDispatch`](crate::KernelDispatch) serve it.
pub struct KernelArguments;

impl Domain for KernelArguments {
    fn id(&self) -> rocscope_plugin::Domain {
        ARGUMENTS.domain()
    }

    fn reads_scope(&self) -> bool {
        true
    }

    unsafe fn attach(&self, _table: RuntimeTable) {}
}

/// One launch's arguments, between its packet and its record.
pub(crate) struct CapturedArguments {
    pub(crate) dispatch_id: u64,
    loaded: &'static LoadedKernel,
    bytes: Vec<u8>,
}

impl CapturedArguments {
    /// Copies a packet's arguments, and enters them in the ledger as unfinished or as unreadable.
    #[cold]
    pub(crate) fn read(
        tracer: &Tracer,
        known: Option<KnownKernel>,
        packet: Packet<'_>,
        origin: &Origin,
        dispatch_id: u64,
    ) -> Option<Self> {
        let captured = known.and_then(|known| {
            let info: KernelInfo = known.loaded.definition()?.as_record().payload()?;
            let mut bytes = vec![0; info.kernarg_bytes as usize];
            let is_read = bytes.is_empty() || read_device_memory(packet.arguments(), &mut bytes);
            is_read.then_some(Self { dispatch_id, loaded: known.loaded, bytes })
        });
        match captured {
            Some(_) => origin.begin(ARGUMENTS),
            None => tracer.note(ARGUMENTS.domain(), Reason::UNREADABLE_ARGUMENTS, 1),
        }
        captured
    }

    /// Runs the callbacks and writes the records. The caller holds no lock.
    pub(crate) fn finish(self, tracer: &'static Tracer, kernel: &mut Kernel, queue: &QueueInfo) {
        self.loaded.define_metadata(tracer, kernel.kernel_id);
        let mut whose = rocscope_plugin::KernelArguments::default();
        whose.dispatch_id = kernel.dispatch_id;
        whose.kernel_id = kernel.kernel_id;
        whose.queue_id = queue.id;
        whose.agent_id = queue.agent_id;
        whose.stream_id = kernel.origin.stream_id();
        whose.graph = kernel.node;
        kernel.origin.finish_instant(ARGUMENTS, &whose, &self.bytes);
    }
}
