//! What has to hold for any bytes given to this crate's parsers. `tests/fuzz` runs these under a fuzzer.

use crate::maps::{self, Mapping};
use crate::module::Module;
use crate::python::code::{line_in_locations, line_in_pairs};

/// Any table gives a line within reach of its length. One that is written from the input, with three
/// bytes for each entry's instructions and change of line, reads back.
pub fn check_line_table(bytes: &[u8]) {
    for instruction in [i32::MIN, -1, 0, 7, 100, i32::MAX] {
        let reach = bytes.len() as i64;
        assert!(line_in_pairs(bytes, instruction).is_none_or(|line| line.abs() <= 64 * reach));
        assert!(line_in_locations(bytes, instruction).is_none_or(|line| line.abs() <= reach << 35));
    }

    let (mut pairs, mut locations, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    let mut line = 0;
    for &[length, low, high] in bytes.as_chunks().0.iter().take(32) {
        let instructions = length % 8 + 1;
        let change = i64::from(i16::from_le_bytes([low, high]));
        line += change;
        lines.extend(std::iter::repeat_n(line, instructions.into()));

        let mut left = change;
        while left.abs() > 127 {
            pairs.extend([0, (127 * left.signum()) as u8]);
            left -= 127 * left.signum();
        }
        pairs.extend([2 * instructions, left as u8]);

        locations.push(0x80 | 13 << 3 | (instructions - 1));
        let mut number = change.unsigned_abs() << 1 | u64::from(change < 0);
        while number > 63 {
            locations.push(64 | number as u8 & 63);
            number >>= 6;
        }
        locations.push(number as u8);
    }
    for instruction in (0..=lines.len()).rev().step_by(5) {
        let expected = lines.get(instruction).copied();
        assert_eq!(line_in_pairs(&pairs, instruction as i32), expected);
        assert_eq!(line_in_locations(&locations, instruction as i32), expected);
    }
}

/// Any text gives at most a mapping for each line. As a file's name, it reads back.
pub fn check_maps(bytes: &[u8]) {
    assert!(maps::parse(bytes).len() <= bytes.split(|byte| *byte == b'\n').count());

    // The kernel escapes a line feed.
    let path = Vec::from_iter(b"/".iter().chain(bytes).copied().filter(|byte| *byte != b'\n'));
    let line = |start: &[u8]| [start, b" fe:01 7    ", &path, b" (deleted)\n"].concat();
    let text = [line(b"1000-2000 r--p 00000000"), line(b"2000-3000 r-xp 00001000")].concat();
    let (range, file_start) = (0x2000..0x3000, Some(0x1000));
    let code = Mapping { range, offset: 0x1000, inode: 7, path, is_deleted: true, file_start };
    assert_eq!(maps::parse(&text), [code]);
}

/// A loaded library with the build id `build-id`, which exports `f` at 512.
#[rustfmt::skip]
const LIBRARY: [u64; 51] = [
    // The file's header, and the segments with code, notes and the dynamic section.
    u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, 0, 0, 64, 0, 56 << 48, 3,
    1 | 1 << 32, 0, 0, 0, 1024, 1024, 8,
    4, 0, 232, 0, 24, 24, 4,
    2, 0, 256, 0, 64, 64, 8,
    // The note and the dynamic section.
    4 | 8 << 32, u64::from_le_bytes(*b"\x03\0\0\0GNU\0"), u64::from_le_bytes(*b"build-id"),
    0x6fff_fef5, 320, 6, 352, 5, 400, 0, 0,
    // The hash table, two symbols, and their names.
    1 | 1 << 32, 0, 1 | 177_675 << 32, 0,
    0, 0, 0, 1 << 48, 512, 0,
    b'f' as u64,
];

/// The input is a list of edits to a library's headers: a place, a width, and the byte to fill that
/// with. Reading them ends, and takes no more than a note can hold.
pub fn check_elf_headers(bytes: &[u8]) {
    let mut image = LIBRARY.map(u64::to_le_bytes).concat();
    let used = image.len();
    image.resize(1024, 0);
    for &[low, high, width, value] in bytes.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % used;
        image[at..][..1 << (width % 4)].fill(value);
    }
    let start = image.as_ptr().expose_provenance() as u64;
    let (range, path, file_start) = (start..start + 1024, Vec::new(), Some(start));
    let mapping = Mapping { range, offset: 0, inode: 7, path, is_deleted: true, file_start };
    let found = Module::read(&mapping, start + 512).map(|module| {
        assert!(module.is_in_memory() && module.file.build_id.len() <= 64 << 10);
        (module.symbol(c"f"), module.file.build_id)
    });
    assert!(!bytes.is_empty() || found == Some((Some(start + 512), b"build-id".to_vec())));
}

#[test]
fn a_table_at_the_end_of_the_address_space_has_no_symbols() {
    // The address of the symbols, which is at byte 280.
    check_elf_headers(&[24, 1, 3, 0xff]);
}

#[test]
fn the_checks_hold_for_seeded_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in (0..40).cycle().take(600) {
        let bytes = Vec::from_iter((0..length).map(|_| random.u8(..)));
        check_line_table(&bytes);
        check_maps(&bytes);
        check_elf_headers(&bytes);
    }
}
