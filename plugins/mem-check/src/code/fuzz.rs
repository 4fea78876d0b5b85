//! What has to hold for any bytes as a kernel's code. `tests/fuzz` runs this under a fuzzer.

use super::decode::{Generation, decode};
use super::{Descriptor, PointerUse, flow, pointer_use};

/// The input is an ELF file with a kernel `k`, or else a choice of architecture, an argument's place,
/// a descriptor's fields and code. An instruction lies within the code, its length does not depend on
/// what follows it, and a kernel that is not given its arguments follows none of them.
pub(crate) fn check(bytes: &[u8]) {
    let [choice, word, properties, preload, code @ ..] = bytes else { return };
    let architecture = ["gfx90a", "gfx1030", "gfx1100", "gfx1201"][usize::from(choice % 4)];
    if bytes.starts_with(b"\x7fELF") {
        pointer_use(bytes, "gfx90a", "k.kd", 0);
        return;
    }
    let generation = Generation::of(architecture).unwrap();
    for rest in (0..code.len()).step_by(4).map(|at| &code[at..]) {
        let Some(length) = decode(generation, rest).map(|it| it.bytes) else { continue };
        assert!((4..=rest.len()).contains(&length) && length.is_multiple_of(4));
        assert_eq!(decode(generation, &rest[..length]).map(|it| it.bytes), Some(length));
    }
    let offset = 4 * i64::from(*word);
    let descriptor =
        Descriptor::new((*properties).into(), u16::from(*preload) | u16::from(choice / 4) << 8);
    flow::trace(generation, &descriptor, code, offset);
    assert_ne!(flow::trace(generation, &Descriptor::new(0, 0), code, offset), PointerUse::Followed);
}

#[test]
fn the_check_holds_for_seeded_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        check(&Vec::from_iter((0..132).map(|_| random.u8(..))));
    }
}
