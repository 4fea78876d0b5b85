//! The sums by name, and their text.

use super::*;

fn words_of_line<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let line = text.lines().find(|line| line.trim_start().starts_with(name));
    line.unwrap_or_else(|| panic!("no {name} in:\n{text}")).split_whitespace().collect()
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
    let assign = "assign<float> 2 3.00 ms 75.0% 1.00 ms 2.00 ms 2.00 ms";
    assert_eq!(words_of_line(&text, "assign")[..11].join(" "), assign);
    assert_eq!(words_of_line(&text, "hipMalloc")[..2], ["hipMalloc", "2"]);
    assert!(text.contains("1 failed") && text.contains("within 0.8%"), "{text}");
    assert_eq!(words_of_line(&text, "step")[..2], ["step", "1"]);
}

#[test]
fn a_kernel_has_its_delay_registers_lds_and_scratch() {
    let harness = Harness::<Summary>::start(&[]).unwrap();
    let (mut kernel, mut dispatch) = (KernelInfo::default(), Dispatch::default());
    (kernel.id, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs) = (1, 64, 8, 32);
    harness.event(
        OwnedRecord::new(CodeObjectOp::KernelRegister).with_payload(&kernel).with_text("k.kd"),
    );
    (dispatch.kernel_id, dispatch.enqueue_ns) = (1, 3 * US);
    (dispatch.group_segment_bytes, dispatch.private_segment_bytes) = (4096, 48);
    let complete = OwnedRecord::new(KernelDispatchOp::Complete).with_times(10 * US, 11 * US);
    harness.event(complete.with_payload(&dispatch));
    let text = harness.finish().unwrap();
    assert_eq!(words_of_line(&text, "k ")[11..].join(" "), "7.00 µs 0x0 - 64/8/32 4.0 KiB 48 B");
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
        let sample = OwnedRecord::new(PluginOp::Counter).with_times(time, time);
        harness.event(sample.with_payload(&counter).with_text("depth"));
    }
    let text = harness.finish().unwrap();
    assert!(text.contains("1 x gfx942"), "{text}");
    assert!(
        words_of_line(&text, "host to device").ends_with(&["768", "MB/s", "1.5", "KiB"]),
        "{text}"
    );
    assert!(words_of_line(&text, "memory-free").ends_with(&["3.0", "MiB"]), "{text}");
    assert_eq!(words_of_line(&text, "depth"), ["depth", "3", "9", "2.5"]);
}

#[test]
fn what_was_never_freed_has_its_call_and_range() {
    let mut program = Program::new();
    let mut change = |range: &str, call: HipOp, operation: MemoryOp, address: u64, bytes: u64| {
        program.range(range, |program| {
            let mut block = Allocation::default();
            (block.address, block.bytes) = (Address(address), bytes);
            (block.agent_id, block.range_id) = (1, program.range_id);
            program.call(call, 10 * US);
            program.add(operation, program.now - 2 * US, program.now - US, &block);
        });
    };
    change("cache", HipOp::Malloc, MemoryOp::Allocate, 1, 100);
    change("batch", HipOp::Malloc, MemoryOp::Allocate, 2, 5000);
    change("batch", HipOp::Free, MemoryOp::Free, 2, 5000);
    change("batch", HipOp::Free, MemoryOp::Free, 9, 77);
    change("cache", HipOp::Malloc, MemoryOp::Allocate, 2, 200);
    change("batch", HipOp::LaunchKernel, MemoryOp::Allocate, 3, 1000);
    let memory = program.report().memory.remove(0);
    assert_eq!(
        (memory.peak_bytes, memory.peak_at_ns, memory.never_freed_bytes),
        (5100, MS + 19 * US, 1300)
    );
    let groups = memory.never_freed.iter().map(|group| {
        (group.call.as_deref(), group.range.as_deref(), group.by_runtime, group.count, group.bytes)
    });
    let expected = [
        (Some("hipMalloc"), Some("cache"), false, 2, 300),
        (Some("hipLaunchKernel"), Some("batch"), true, 1, 1000),
    ];
    assert_eq!(Vec::from_iter(groups), expected);
}

#[test]
fn rows_beyond_the_top_are_summed_and_control_characters_stay_text() {
    let harness = Harness::<Summary>::start(&[("top", "1")]).unwrap();
    harness.kernel("long.kd", 9000);
    harness.kernel("short.kd", 10);
    harness.kernel("shorter.kd", 5);
    harness.range("two\nlines\u{1b}[31m", || ());
    let text = harness.finish().unwrap();
    assert_eq!(words_of_line(&text, "(2 more")[..5], ["(2", "more)", "2", "15", "ns"]);
    assert!(text.contains(r"two\nlines\u{1b}[31m"), "{text}");
}

#[test]
fn a_program_with_much_of_everything_fits_a_screen_unless_more_is_asked_for() {
    let mut program = Program::new();
    for (index, call) in (0..60).zip(HipOp::ALL) {
        let name = format!("{}{}", char::from(b'A' + index), "long name ".repeat(30));
        program.range(&name, |program| {
            program.launch(&name, MS);
            program.wait(HipOp::DeviceSynchronize, 300 * US);
            program.call(*call, 500 * US);
            program.copy_at(100, program.now, program.now + US);
            program.compute(MS);
        });
    }
    let text = program.output(&[]);
    assert!(
        text.lines().count() <= 60 && text.lines().all(|line| line.chars().count() <= 120),
        "{text}"
    );
    assert!(text.contains("Findings") && !program.output(&[("top", "0")]).contains(" more)"));
}
