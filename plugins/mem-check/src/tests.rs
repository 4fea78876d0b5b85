//! The checks, on made-up calls. The harness has no machine code, so no pointer's use is known here.

use rocscope_plugin::testing::Harness;
use rocscope_plugin::{Function, KernelMetadata, KernelParameter};

use super::*;

const BLOCK: u64 = 0x10_0000;

struct Program(Harness<MemCheck>);

impl Program {
    fn start(options: &[(&str, &str)]) -> Self {
        Self(Harness::start(options).unwrap())
    }

    fn call<F: Function<Result = hip::Status>>(&self, line: u32, arguments: F) {
        self.at(line, || self.0.call(arguments, hip::Status::SUCCESS));
    }

    fn at(&self, line: u32, body: impl FnOnce()) {
        self.0.with_stack(&[("main", "a.hip", line)], body);
    }

    fn malloc(&self, line: u32, address: u64, size: usize) {
        self.call(line, hip::Malloc { ptr: self.0.address_of(&address), size });
    }

    fn free(&self, line: u32, address: u64) {
        self.call(line, hip::Free { ptr: Address(address) });
    }

    fn launch(&self, line: u32, parameters: &[KernelParameter], words: &[u64]) {
        let symbol = format!("k{line}");
        self.0.describe_kernel(&symbol, KernelMetadata::default(), parameters);
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        self.at(line, || self.0.kernel_with_arguments(&symbol, 1, &bytes));
    }

    /// The first line of each finding.
    fn headlines(&self) -> Vec<String> {
        self.0.finish().unwrap();
        self.0.findings().iter().map(|it| it.lines().next().unwrap().to_owned()).collect()
    }
}

#[test]
fn a_double_free_names_three_lines_once_however_often_it_happens() {
    let program = Program::start(&[]);
    for _ in 0..3 {
        program.malloc(1, BLOCK, 64);
        program.free(2, BLOCK);
        program.free(3, BLOCK);
    }
    let expected = "\
double free: hipFree of the block of 64 bytes at 0x100000
    freed again at a.hip:3 in main
    allocated at a.hip:1 in main, by hipMalloc
    freed at a.hip:2 in main, by hipFree
mem-check: 1 finding, and 2 repeats of them
";
    assert_eq!(program.0.finish().unwrap(), expected);
}

#[test]
fn a_parameter_that_lies_outside_the_arguments_is_not_read() {
    let program = Program::start(&[]);
    program.malloc(1, BLOCK, 64);
    program.free(2, BLOCK);
    program.launch(3, &[KernelParameter::pointer(usize::MAX)], &[BLOCK]);
    assert_eq!(program.headlines(), [""; 0]);
}

#[test]
fn leaks_are_summed_by_their_line_and_a_failed_free_frees_nothing() {
    let program = Program::start(&[]);
    program.malloc(1, BLOCK, 64);
    program.malloc(1, 2 * BLOCK, 36);
    program.malloc(2, 3 * BLOCK, 500);
    program.0.call(hip::Free { ptr: Address(3 * BLOCK) }, hip::Status::ERROR_INVALID_VALUE);
    program.free(3, BLOCK + 8);
    let expected = [
        "invalid free: hipFree of 0x100008, which is 8 bytes inside the block of 64 bytes at 0x100000",
        "leak: 500 bytes in 1 block, never freed",
        "leak: 100 bytes in 2 blocks, never freed",
    ];
    assert_eq!(program.headlines(), expected);
}

#[test]
fn copies_and_fills_may_reach_the_last_byte_and_no_further() {
    let program = Program::start(&[("leaks", "no")]);
    program.malloc(1, BLOCK, 100);
    let fill =
        |offset, size_bytes| hip::Memset { dst: Address(BLOCK + offset), value: 0, size_bytes };
    program.call(2, fill(0, 100));
    program.call(3, fill(100, 0));
    program.call(4, fill(1, 100));
    program.call(5, fill(100, 1));
    let (dst, src, kind) = (Address(8), Address(BLOCK), hip::MemcpyKind::DEFAULT);
    program.call(6, hip::Memcpy2D { dst, dpitch: 9, src, spitch: 48, width: 4, height: 3, kind });
    program.call(7, hip::Memcpy2D { dst, dpitch: 9, src, spitch: 48, width: 5, height: 3, kind });
    let block = "of the block of 100 bytes at 0x100000, ending 1 byte past it";
    let expected = [
        format!("past the end: hipMemset writes 100 bytes from offset 1 {block}"),
        format!("past the end: hipMemset writes 1 byte from offset 100 {block}"),
        format!("past the end: hipMemcpy2D reads 101 bytes from offset 0 {block}"),
    ];
    assert_eq!(program.headlines(), expected);
}

#[test]
fn the_hosts_memory_may_lie_where_a_freed_block_was() {
    let program = Program::start(&[]);
    program.malloc(1, BLOCK, 100);
    program.free(2, BLOCK);
    let copy = |kind| hip::Memcpy { dst: Address(BLOCK), src: Address(8), size_bytes: 4, kind };
    program.call(3, copy(hip::MemcpyKind::DEVICE_TO_HOST));
    assert_eq!(program.0.findings(), [""; 0]);
    program.call(4, copy(hip::MemcpyKind::HOST_TO_DEVICE));
    assert!(program.headlines()[0].starts_with("use after free: hipMemcpy writes 4 bytes"));
}

#[test]
fn a_freed_pointer_is_found_in_a_struct_but_not_in_what_the_runtime_adds() {
    let program = Program::start(&[]);
    program.malloc(1, BLOCK, 100);
    program.free(2, BLOCK);
    let mut hidden = KernelParameter::by_value(24, 8);
    hidden.kind = "hidden_hostcall_buffer".to_owned();
    let parameters = [KernelParameter::pointer(0), KernelParameter::by_value(8, 16), hidden];
    program.launch(3, &parameters, &[BLOCK + 100, 7, BLOCK + 99, BLOCK]);
    let [headline] = &program.headlines()[..] else { panic!("{:?}", program.0.findings()) };
    let expected = "use after free: kernel k3 is given 0x100063 at byte 8 of argument 2, ";
    assert!(headline.starts_with(expected), "{headline}");
}

#[test]
fn a_stale_slot_of_a_large_table_is_only_mentioned() {
    for (strict, findings) in [("no", 0), ("yes", 1)] {
        let program = Program::start(&[("strict", strict)]);
        program.malloc(1, BLOCK, 100);
        program.free(2, BLOCK);
        let mut table = [0; 32];
        table[20] = BLOCK;
        program.launch(3, &[KernelParameter::by_value(0, 256)], &table);
        assert!(program.0.finish().unwrap().contains("at byte 160 of argument 1"));
        assert_eq!(program.0.findings().len(), findings);
    }
}

#[test]
fn an_address_that_is_handed_out_again_is_good_again() {
    let program = Program::start(&[("leaks", "no")]);
    for block in [BLOCK, 2 * BLOCK] {
        program.malloc(1, block, 100);
        program.free(2, block);
    }
    program.malloc(3, BLOCK - 8, 16);
    let dev_ptr = program.0.address_of(&(2 * BLOCK));
    program.call(4, hip::GetSymbolAddress { dev_ptr, ..Default::default() });
    let parameters = [0, 8].map(KernelParameter::pointer);
    program.launch(5, &parameters, &[BLOCK, 2 * BLOCK]);
    assert_eq!(program.headlines(), [""; 0]);
}

#[test]
fn memory_that_a_graph_allocates_and_frees_is_the_graphs() {
    let program = Program::start(&[]);
    let stream = Address(8);
    program.call(1, hip::StreamBeginCapture { stream, ..Default::default() });
    program.call(2, hip::MallocAsync { dev_ptr: program.0.address_of(&BLOCK), size: 64, stream });
    program.call(3, hip::FreeAsync { dev_ptr: Address(BLOCK), stream });
    program.call(4, hip::StreamEndCapture { stream, ..Default::default() });
    program.launch(5, &[KernelParameter::pointer(0)], &[BLOCK]);
    assert_eq!(program.headlines(), [""; 0]);
}

#[test]
fn a_free_that_its_stream_holds_back_may_come_after_another_streams_use() {
    let (stream, dev_ptr) = (Address(8), Address(BLOCK));
    let findings = |is_held: bool, is_synchronized: bool, using: Address| {
        let program = Program::start(&[]);
        program
            .call(1, hip::MallocAsync { dev_ptr: program.0.address_of(&BLOCK), size: 64, stream });
        if is_held {
            program.call(2, hip::StreamWaitValue32 { stream, ..Default::default() });
        }
        program.call(3, hip::FreeAsync { dev_ptr, stream });
        if is_synchronized {
            program.call(4, hip::StreamSynchronize { stream });
        }
        program.call(5, hip::MemsetAsync { dst: dev_ptr, value: 0, size_bytes: 64, stream: using });
        // The harness launches on the default stream.
        program.launch(6, &[KernelParameter::pointer(0)], &[BLOCK]);
        program.headlines().len()
    };
    assert_eq!(findings(true, false, Address(16)), 0);
    assert_eq!(findings(true, false, stream), 1);
    assert_eq!(findings(true, true, Address(16)), 2);
    assert_eq!(findings(false, false, Address(16)), 2);
}
