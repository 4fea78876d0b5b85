//! Saves each code object that a program loads, and lists its kernels' registers and spills.
//!
//! The files are `code-dump/PID-ID.hsaco` in the output folder, ready for `llvm-objdump -d`.

#![forbid(unsafe_code)]

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{KernelMetadata, printable};

const HEADINGS: &str = "  VGPRs  AGPRs  SGPRs  VGPR spills  SGPR spills  scratch      LDS  kernel";

struct CodeDump {
    only_spills: bool,
    dumps: Mutex<Vec<Dump>>,
}

struct Dump {
    code_object: CodeObject,
    path: PathBuf,
    kernels: Vec<(Kernel, KernelMetadata)>,
}

impl Plugin for CodeDump {
    const OPTIONS: &'static [(&'static str, &'static str)] =
        &[("spills", "lists only the kernels that spill")];

    fn start(host: &Host) -> Result<Self> {
        // The program may free the bytes as soon as they are loaded, so a record would come too
        // late. A replay has only records, and can still read what came from a file.
        let context = match host.is_live() {
            true => host.context().callbacks(CodeObjectOp::Load),
            false => host.context().records(CodeObjectOp::Load),
        };
        context.start()?;
        Ok(Self { only_spills: host.switch("spills")?, dumps: Mutex::default() })
    }

    fn on_event(&self, event: &mut Event) {
        self.on_load(event.host().process(), event.record());
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|load| self.on_load(records.process(), load));
    }

    fn finish(&self, host: &Host) {
        let dumps = self.dumps.lock().unwrap();
        host.print(format_args!("code-dump: code objects saved: {}", dumps.len()));
        dumps.iter().for_each(|dump| self.list(host, dump));
    }
}

export_plugin!(CodeDump, "code-dump");

impl CodeDump {
    fn on_load(&self, process: Process, load: Record) {
        let info = load.payload::<CodeObjectInfo>();
        let Some(code_object) = info.and_then(|info| process.code_object(info.id)) else { return };
        match save(process, code_object) {
            Ok(dump) => self.dumps.lock().unwrap().push(dump),
            Err(error) => {
                process.host().warn(format_args!("code object {}: {error}", code_object.id));
            }
        }
    }

    fn list(&self, host: &Host, Dump { code_object, path, kernels }: &Dump) {
        let spills = |usage: &KernelMetadata| usage.vgpr_spills > 0 || usage.sgpr_spills > 0;
        let listed = kernels.iter().filter(|(_, usage)| spills(usage) || !self.only_spills);
        host.print(format_args!("{} from {}", path.display(), printable(&code_object.uri())));
        for (index, (kernel, usage)) in listed.enumerate() {
            if index == 0 {
                host.print(HEADINGS);
            }
            host.print(format_args!(
                "{:7}{:7}{:7}{:13}{:13}{:9}{:9}  {}",
                usage.vgprs,
                usage.accum_vgprs,
                usage.sgprs,
                usage.vgpr_spills,
                usage.sgpr_spills,
                usage.private_segment_bytes,
                usage.group_segment_bytes,
                printable(&kernel.name()),
            ));
        }
    }
}

fn save(process: Process, code_object: CodeObject) -> Result<Dump> {
    let bytes = code_object.bytes()?;
    let folder = process.host().output_folder()?.join("code-dump");
    let path = folder.join(format!("{}-{}.hsaco", process.pid(), code_object.id));
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(&path, &bytes))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    let with_metadata = |kernel: Kernel| Ok((kernel, kernel.metadata()?));
    let kernels: Result<_> = code_object.kernels().into_iter().map(with_metadata).collect();
    let kernels = kernels.unwrap_or_else(|error| {
        process.host().warn(format_args!("cannot list the kernels of {}: {error}", path.display()));
        Vec::new()
    });
    Ok(Dump { code_object, path, kernels })
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::OwnedRecord;
    use rocscope_plugin::testing::Harness;

    use super::*;

    #[test]
    fn code_is_saved_and_its_kernels_are_listed() {
        let bytes = b"\x7fELF";
        let mut spilling = KernelMetadata::default();
        spilling.vgpr_spills = 49;
        for (only_spills, expected) in
            [("no", &["wide(float*)", "slim"][..]), ("yes", &["wide(float*)"])]
        {
            let harness = Harness::<CodeDump>::start(&[("spills", only_spills)]).unwrap();
            let kernels = [("_Z4widePf.kd", spilling), ("slim.kd", KernelMetadata::default())];
            harness.code_object_with_metadata("file:///a", bytes, &kernels);
            let printed = harness.finish().unwrap();
            let rows = printed.lines().skip(3).map(|row| Vec::from_iter(row.split_whitespace()));
            let rows = Vec::from_iter(rows);
            assert_eq!(Vec::from_iter(rows.iter().map(|row| row[7])), expected, "{printed}");
            assert_eq!(rows[0][3], "49", "{printed}");
            assert_eq!(
                fs::read(harness.output_folder().join("code-dump/1-1.hsaco")).unwrap(),
                bytes
            );
        }
    }

    #[test]
    fn code_that_cannot_be_read_is_a_warning() {
        let harness = Harness::<CodeDump>::start(&[]).unwrap();
        let mut info = CodeObjectInfo::default();
        info.id = 7;
        harness.event(OwnedRecord::new(CodeObjectOp::Load).with_payload(&info));
        let printed = harness.finish().unwrap();
        assert!(printed.starts_with("code object 7: "), "{printed}");
        assert!(printed.ends_with("code objects saved: 0\n"), "{printed}");
    }
}
