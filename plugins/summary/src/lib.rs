//! The plugin behind `rocscope report`: where the time went, and the ledger.
//!
//! | Option | Meaning |
//! |---|---|
//! | `top=N` | rows in each table, 10 unless given; 0 shows all |

#![forbid(unsafe_code)]

mod table;
mod text;
mod totals;

use std::sync::{Mutex, PoisonError};

use rocscope_plugin::prelude::*;

use crate::totals::Totals;

/// The plugin.
pub struct Summary {
    rows: usize,
    totals: Mutex<Totals>,
}

impl Plugin for Summary {
    fn start(host: &Host) -> Result<Self> {
        let rows = host.option("top")?.unwrap_or(10);
        let domains = [
            Domain::Hip,
            Domain::Hsa,
            Domain::KernelDispatch,
            Domain::Marker,
            Domain::Memory,
            Domain::Plugin,
        ];
        host.context().records(domains).start()?;
        Ok(Self { rows: if rows == 0 { usize::MAX } else { rows }, totals: Mutex::default() })
    }

    fn on_records(&self, records: &Records) {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner).add(records);
    }

    fn finish(&self, host: &Host) {
        let totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let processes: Vec<Process> = host.processes().collect();
        host.print(text::render(&totals, &processes, self.rows).trim_end());
    }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;

    use super::*;

    fn words_of_line<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
        let line = text
            .lines()
            .find(|line| line.contains(name))
            .unwrap_or_else(|| panic!("no {name} in:\n{text}"));
        line.split_whitespace().collect()
    }

    #[test]
    fn each_name_has_its_count_and_times() {
        let harness = Harness::<Summary>::start(&[]).unwrap();
        harness.range("step", || {
            harness.kernel("_Z6assignIfEvPT_S0_.kd", 1_000_000);
            harness.kernel("_Z6assignIfEvPT_S0_.kd", 2_000_000);
            harness.kernel("_Z5scalePff.kd", 1_000_000);
        });
        harness.call(hip::Malloc::default(), hip::Status::SUCCESS);
        harness.call(hip::Malloc::default(), hip::Status(2));
        let text = harness.finish().unwrap();
        let assign = ["assign<float>", "2", "3.00", "ms", "75.0%", "1.50", "ms", "2.00", "ms"];
        assert_eq!(words_of_line(&text, "assign"), assign);
        assert_eq!(words_of_line(&text, "hipMalloc")[..2], ["hipMalloc", "2"]);
        assert!(text.contains("1 failed"), "{text}");
        assert_eq!(words_of_line(&text, "step")[..2], ["step", "1"]);
    }

    #[test]
    fn memory_and_counters_have_their_amounts() {
        let harness = Harness::<Summary>::start(&[]).unwrap();
        harness.free(harness.allocate(harness.gpu("gfx942"), 3 << 20));
        harness.copy(Direction::HOST_TO_DEVICE, 1024, 0);
        harness.copy(Direction::HOST_TO_DEVICE, 512, 1);
        for (time, value) in [(10, 7.0), (30, 2.5), (20, 9.0)] {
            let mut counter = rocscope_plugin::Counter::default();
            counter.value = value;
            let sample =
                rocscope_plugin::OwnedRecord::new(PluginOp::Counter).with_times(time, time);
            harness.event(sample.with_payload(&counter).with_text("depth"));
        }
        let text = harness.finish().unwrap();
        assert!(text.contains("1 x gfx942"), "{text}");
        assert!(words_of_line(&text, "host to device").ends_with(&["1.5", "KiB"]), "{text}");
        assert!(words_of_line(&text, "memory-free").ends_with(&["3.0", "MiB"]), "{text}");
        assert_eq!(words_of_line(&text, "depth"), ["depth", "3", "9", "2.5"]);
    }

    #[test]
    fn rows_beyond_the_top_are_summed_and_control_characters_stay_text() {
        let harness = Harness::<Summary>::start(&[("top", "1")]).unwrap();
        harness.kernel("long.kd", 9000);
        harness.kernel("short.kd", 10);
        harness.kernel("shorter.kd", 5);
        harness.range("two\nlines\u{1b}[31m", || ());
        let text = harness.finish().unwrap();
        assert_eq!(words_of_line(&text, "more")[..5], ["(2", "more)", "2", "15", "ns"]);
        assert!(text.contains(r"two\nlines\u{1b}[31m"), "{text}");
    }
}
