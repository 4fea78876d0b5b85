//! Captures of this test program's own stacks. Those of C and Python programs, with their names and
//! lines, are in the end-to-end suite `stacks`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::mpsc;

use super::*;

#[derive(Default)]
struct Recorder {
    modules: RefCell<BTreeMap<u32, ModuleFile>>,
    stacks: RefCell<BTreeMap<u32, Vec<Frame>>>,
}

impl Host for Recorder {
    fn with_deep_stack(&self, body: &mut dyn FnMut()) {
        body();
    }

    fn define_module(&self, id: u32, file: &ModuleFile) {
        assert!(self.modules.borrow_mut().insert(id, file.clone()).is_none());
    }

    fn define_function(&self, _id: u32, name: &str, _file: &str) {
        panic!("this program has no Python function {name}");
    }

    fn define_stack(&self, id: u32, frames: &[Frame]) {
        assert!(self.stacks.borrow_mut().insert(id, frames.to_vec()).is_none());
    }

    fn forget_stack(&self, id: u32) {
        assert!(self.stacks.borrow_mut().remove(&id).is_some());
    }

    fn report(&self, problem: Problem) {
        panic!("{problem:?}");
    }
}

struct Fixture {
    stacks: Stacks,
    walker: Walker,
    recorder: Recorder,
}

impl Fixture {
    fn new() -> Self {
        Self {
            stacks: Stacks::new(0, usize::MAX, PythonReads::Safe),
            walker: Walker::default(),
            recorder: Recorder::default(),
        }
    }

    #[inline(never)]
    fn capture(&mut self) -> u32 {
        // SAFETY: the registers are this function's, and each test keeps its fixture on one thread.
        unsafe { self.stacks.capture(&mut self.walker, Registers::here(), 0, &self.recorder) }
            .unwrap()
    }

    fn frames(&self, id: u32) -> Vec<Frame> {
        self.recorder.stacks.borrow()[&id].clone()
    }

    /// Asserts that two stacks end in the same frames, which are those of the test's callers.
    fn assert_same_root(&self, plain: u32, other: u32) {
        let plain = self.frames(plain);
        assert!(plain.len() > 5 && self.frames(other).ends_with(&plain[2..]));
    }
}

#[inline(never)]
fn at_depth(depth: usize, body: &mut dyn FnMut() -> u32) -> u32 {
    black_box(if depth == 0 { body() } else { at_depth(depth - 1, body) })
}

#[test]
fn each_distinct_stack_is_defined_once_with_all_its_frames() {
    let mut fixture = Fixture::new();
    let ids = [3, 30, 3, 30].map(|depth| at_depth(depth, &mut || fixture.capture()));
    assert_eq!(ids, [1, 2, 1, 2]);
    assert_eq!(fixture.frames(2).len() - fixture.frames(1).len(), 27);
    let Some(Frame::Native { module, .. }) = fixture.frames(1).pop() else { panic!() };
    let root = &fixture.recorder.modules.borrow()[&module];
    assert!(root.path.ends_with(b"/libc.so.6") && root.build_id.len() == 20, "{root:?}");
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    let mut fixture = Fixture::new();
    let id = at_depth(1000, &mut || fixture.capture());
    assert_eq!(fixture.frames(id).len(), 256);
}

#[test]
fn the_frames_of_the_tracers_own_module_are_left_out() {
    let mut fixture = Fixture::new();
    fixture.stacks = Stacks::new(at_depth as *const () as u64, usize::MAX, PythonReads::Safe);
    fixture.capture();
    let modules = fixture.recorder.modules.borrow();
    assert!(modules.values().all(|module| module.path.ends_with(b"/libc.so.6")), "{modules:?}");
}

#[test]
fn a_walk_goes_through_a_signal_handler_on_a_stack_of_its_own() {
    thread_local!(static FIXTURE: RefCell<Option<(Fixture, u32)>> = const { RefCell::new(None) });
    extern "C" fn handle(_signal: i32) {
        FIXTURE.with_borrow_mut(|state| {
            let (fixture, id) = state.as_mut().unwrap();
            *id = fixture.capture();
        });
    }

    let mut fixture = Fixture::new();
    let plain = fixture.capture();
    FIXTURE.set(Some((fixture, 0)));
    let memory = vec![0_u8; 1 << 20].leak();
    // SAFETY: the handler's stack is never freed, and only this test uses the signal.
    unsafe {
        let stack =
            libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: 1 << 20 };
        assert_eq!(libc::sigaltstack(&stack, std::ptr::null_mut()), 0);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_ONSTACK;
        assert_eq!(libc::sigaction(libc::SIGUSR2, &action, std::ptr::null_mut()), 0);
        libc::raise(libc::SIGUSR2);
    }
    let (fixture, in_handler) = FIXTURE.take().unwrap();
    fixture.assert_same_root(plain, in_handler);
}

type Callback = extern "C" fn(&mut Fixture) -> u32;

extern "C" fn capture_from_c(fixture: &mut Fixture) -> u32 {
    black_box(fixture.capture())
}

/// Puts machine code that calls its second argument into memory, as a JIT compiler does.
fn generate(code: &[u8]) -> extern "C" fn(&mut Fixture, Callback) -> u32 {
    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the page is new and never unmapped, and the code follows the calling convention.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 4096, access, kind, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<u8>().copy_from(code.as_ptr(), code.len());
        std::mem::transmute::<*mut c_void, extern "C" fn(&mut Fixture, Callback) -> u32>(page)
    }
}

#[test]
fn generated_code_is_passed_by_its_frame_pointer_and_ends_the_walk_without_one() {
    let mut fixture = Fixture::new();
    let plain = fixture.capture();
    // push rbp; mov rbp, rsp; call rsi; pop rbp; ret
    let with_pointer = generate(&[0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3]);
    let id = with_pointer(&mut fixture, capture_from_c);
    fixture.assert_same_root(plain, id);
    assert!(matches!(fixture.frames(id)[2], Frame::Native { module: 0, .. }));

    // push rbp; mov rbp, -4096; call rsi; pop rbp; ret
    let without = generate(&[0x55, 0x48, 0xc7, 0xc5, 0, 0xf0, 0xff, 0xff, 0xff, 0xd6, 0x5d, 0xc3]);
    let id = without(&mut fixture, capture_from_c);
    assert!(matches!(fixture.frames(id)[..], [_, _, Frame::Native { module: 0, .. }]));
}

#[test]
fn a_stack_of_garbage_ends_the_walk_and_does_not_fault() {
    let mut fixture = Fixture::new();
    let code = Registers::here().instruction;
    let mut random = hash::Hash::EMPTY;
    for _ in 0..300 {
        let mut garbage = [0; 512];
        let start = garbage.as_ptr() as u64;
        for word in &mut garbage {
            random = random.word(1);
            let near = random.0 >> 48;
            *word = [random.0, code - near, code + near, start + near][random.0 as usize % 4];
        }
        let registers = Registers { instruction: code, stack: start, frame: garbage[0] };
        black_box(&garbage);
        let Fixture { stacks, walker, recorder } = &mut fixture;
        // SAFETY: the walker is this thread's. The registers are false, which is what is tested.
        assert!(unsafe { stacks.capture(walker, registers, 0, recorder) }.is_some());
    }
}

#[test]
fn another_threads_stack_is_read_while_it_waits_and_refused_once_it_has_moved_on() {
    let (tell, told) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let waiter = std::thread::spawn(move || {
        at_depth(40, &mut || {
            // SAFETY: the call has no arguments.
            tell.send((Registers::here(), unsafe { libc::pthread_self() })).unwrap();
            released.recv().map_or(0, |()| 1)
        })
    });
    let (registers, thread) = told.recv().unwrap();
    let Fixture { stacks, mut walker, recorder } = Fixture::new();
    let id = stacks.capture_other(&mut walker, registers, thread, &|| true, &recorder).unwrap();
    assert!(recorder.stacks.borrow()[&id].len() > 42);
    drop(release);
    waiter.join().unwrap();
    assert_eq!(stacks.capture_other(&mut walker, registers, thread, &|| false, &recorder), None);
}

#[test]
fn a_kept_stack_outlasts_the_others_when_the_frames_are_too_many() {
    let mut table = table::Table::new(100);
    let recorder = Recorder::default();
    let mut add = |address| {
        table.make_room(&recorder);
        let id = table.add(address, &[Frame::Native { module: 0, address }; 10], &recorder);
        table.keep(3);
        id.unwrap()
    };
    assert_eq!(Vec::from_iter((1..=11).map(&mut add)), Vec::from_iter(1..=11));
    assert_eq!([add(3), add(4)], [3, 12]);
    assert_eq!(recorder.stacks.borrow().len(), 3);
}

#[test]
fn the_table_starts_over_when_it_is_full() {
    let mut table = table::Table::new(usize::MAX);
    let recorder = Recorder::default();
    for address in 0..70_000 {
        table.make_room(&recorder);
        table.add(address, &[Frame::Native { module: 0, address }], &recorder);
    }
    assert_eq!(recorder.stacks.borrow().len(), 70_000 - 65_536);
    assert_eq!((table.find(0), table.find(69_999)), (None, Some(70_000)));
}
