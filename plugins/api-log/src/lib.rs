//! Logs each call as it returns, with its arguments and result, as strace does.
//!
//! ```text
//! [4711] hipMalloc(ptr=0x7ffc3a40 -> 0x7f2c0000, size=4096) = hipSuccess <48.2µs>
//! ```

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use rocscope_plugin::prelude::*;

struct ApiLog {
    only_failed: bool,
    file: Option<File>,
}

impl Plugin for ApiLog {
    const OPTIONS: &'static [(&'static str, &'static str)] = &[
        ("failed", "logs only the calls that return an error"),
        (
            "domains=hip+roctx",
            "which libraries to log, such as hip, hsa and roctx; all unless given",
        ),
        ("file=NAME", "writes to NAME.PID in the output folder, not to standard error"),
    ];

    fn start(host: &Host) -> Result<Self> {
        let only_failed = host.switch("failed")?;
        let names: Option<String> = host.option("domains")?;
        let domains: OperationSet = match names {
            Some(names) => names.split('+').map(domain_named).collect::<Result<_>>()?,
            None => libraries().map(|(_, domain)| domain).collect(),
        };
        host.context().callbacks(domains).timed().start()?;
        let file = host.option::<String>("file")?.map(|name| create(host, &name)).transpose()?;
        Ok(Self { only_failed, file })
    }

    fn on_exit(&self, call: &mut Call) {
        if self.only_failed && call.error().is_none() {
            return;
        }
        let line = describe(call);
        let Some(mut file) = self.file.as_ref() else { return call.host().print(line) };
        // One unbuffered write keeps threads' lines apart, and survives a crash of the program.
        if let Err(error) = file.write_all((line + "\n").as_bytes()) {
            call.host().fail(format_args!("cannot write its log: {error}"));
        }
    }
}

export_plugin!(ApiLog, "api-log");

/// The domains whose operations are functions, each with its name in the option.
fn libraries() -> impl Iterator<Item = (&'static str, Domain)> {
    let has_functions = |domain: &Domain| domain.operations().any(|it| it.table().is_some());
    Domain::ALL.iter().copied().filter(has_functions).map(|domain| match domain {
        Domain::Marker => ("roctx", domain),
        _ => (domain.name().trim_end_matches("-api"), domain),
    })
}

fn domain_named(name: &str) -> Result<Domain> {
    let found = libraries().find(|(known, _)| *known == name).map(|(_, domain)| domain);
    found.ok_or_else(|| {
        let mut names: Vec<&str> = libraries().map(|(name, _)| name).collect();
        names.sort_unstable();
        format!("there is no domain `{name}`; choose from domains={}", names.join("+")).into()
    })
}

fn create(host: &Host, name: &str) -> Result<File> {
    let path = host.output_folder()?.join(format!("{name}.{}", host.process().pid()));
    File::create(&path).map_err(|error| format!("cannot make {}: {error}", path.display()).into())
}

fn describe(call: &Call) -> String {
    let arguments: Vec<String> = call.arguments().map(|each| each.to_string()).collect();
    let result = call.result().unwrap_or(Value::Void);
    let time = Duration::from_nanos(call.duration_ns().unwrap_or(0));
    let (thread, function) = (call.thread(), call.operation());
    format!("[{thread}] {function}({}) = {result} <{time:.1?}>", arguments.join(", "))
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;

    use super::*;

    const FREE: &str = "[1] hipFree(ptr=0x1000) = hipSuccess <1.0µs>\n";
    const SET_DEVICE: &str = "[1] hipSetDevice(device_id=9) = hipErrorInvalidDevice <1.0µs>\n";
    const INIT: &str = "[1] hsa_init() = HSA_STATUS_SUCCESS <1.0µs>\n";
    const MARK: &str = "[1] roctxMarkA(message=\"two\\nlines\") = void <1.0µs>\n";

    fn log(options: &[(&str, &str)]) -> Result<String> {
        let harness = Harness::<ApiLog>::start(options)?;
        harness.call(hip::Free { ptr: Address(0x1000) }, hip::Status::SUCCESS);
        harness.call(hip::SetDevice { device_id: 9 }, hip::Status::ERROR_INVALID_DEVICE);
        harness.call(hsa::Init {}, hsa::Status::SUCCESS);
        harness.call(roctx::MarkA { message: "two\nlines".into() }, ());
        harness.finish()
    }

    #[test]
    fn each_call_is_a_line() {
        assert_eq!(log(&[]).unwrap(), [FREE, SET_DEVICE, INIT, MARK].concat());
    }

    #[test]
    fn options_choose_the_calls() {
        assert_eq!(log(&[("failed", "true")]).unwrap(), SET_DEVICE);
        assert_eq!(log(&[("domains", "hsa+roctx")]).unwrap(), [INIT, MARK].concat());
    }

    #[test]
    fn an_unknown_domain_is_refused() {
        let error = log(&[("domains", "hip+cuda")]).unwrap_err().to_string();
        assert!(error.contains("no domain `cuda`"), "{error}");
    }

    #[test]
    fn a_file_takes_the_place_of_standard_error() {
        let harness = Harness::<ApiLog>::start(&[("file", "calls")]).unwrap();
        harness.call(hsa::Init {}, hsa::Status::SUCCESS);
        assert_eq!(harness.finish().unwrap(), "");
        assert_eq!(std::fs::read_to_string(harness.output_folder().join("calls.1")).unwrap(), INIT);
    }

    #[test]
    fn only_an_allocation_that_worked_shows_its_pointer() {
        let harness = Harness::<ApiLog>::start(&[]).unwrap();
        let ptr = harness.address_of(&Address(0x7000));
        harness.call(hip::Malloc { ptr, size: 64 }, hip::Status::SUCCESS);
        harness.call(hip::Malloc { ptr, size: 64 }, hip::Status::ERROR_OUT_OF_MEMORY);
        let printed = harness.finish().unwrap();
        assert!(printed.contains(&format!("={ptr} -> 0x7000, size=64) = hipSuccess")), "{printed}");
        assert!(printed.contains(&format!("={ptr}, size=64) = hipErrorOutOfMemory")), "{printed}");
    }
}
