//! The delta encoding of a block's records. It knows no domain, and each block decodes on its own.
//!
//! Records with the same first word (operation, layout and thread) have the same *shape*. A record
//! is encoded as its difference from the last record of its shape. Shapes and texts are numbered in
//! the order in which they first appear in the block.
//!
//! ```text
//! tag: u16      bits 0-2: the size of the gap in bytes, less 1
//!               bits 3-5: the size of the duration in bytes, less 1
//!               bit 6: a mask follows; bit 7: a text follows
//!               bits 8-15: the shape's number, or 255 if that number follows
//! gap           the start less the last end in the same unit (ticks or nanoseconds); zigzag
//! duration      the end less the start
//! shape         only if the tag has 255
//! first word    8 bytes, only if the shape is new
//! mask          bit 0: the correlation id is not the last one plus 1
//!               bit 1 + i: field i differs from the shape's last record, or from 0 in its first
//! differences   one for each set bit of the mask; zigzag. If only the upper half of a field differs,
//!               as it does for another call stack, it is 0 and then the difference of that half
//! text          length * 2, then the bytes; or the number of an earlier text * 2 + 1.
//!               A record without this part has the text of the shape's last record
//! ```
//!
//! The numbers after the duration are LEB128. The two times are not: their sizes are unpredictable,
//! so LEB128 would cost a mispredicted branch for each.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;
use rocscope_plugin::abi::IN_TICKS;

/// No word of a record takes more than this when it is encoded.
pub const MAX_BYTES_PER_WORD: usize = 16;

const TAG_BYTES: usize = 2;
/// The most bytes that a tag, a gap and a duration take together.
const MAX_PREFIX_BYTES: usize = TAG_BYTES + 2 * 8;
const DURATION_SHIFT: u32 = 3;
const WITH_MASK: u16 = 1 << 6;
const WITH_TEXT: u16 = 1 << 7;
const SHAPE_SHIFT: u32 = 8;
/// In a tag, this number stands for all shapes from this one on.
const SHAPE_ESCAPE: usize = 255;

/// The end of the last record in each unit of time. A gap is measured from one of them.
#[derive(Clone, Copy, Default)]
struct LastEnds([u64; 2]);

impl LastEnds {
    /// The end in the unit of the record with this first word.
    #[inline(always)]
    fn for_record(&mut self, first_word: u64) -> &mut u64 {
        &mut self.0[usize::from(first_word & IN_TICKS != 0)]
    }
}

/// The indices of the set bits, lowest first.
fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use rocscope_plugin::{Domain, HipOp, Operation, OwnedRecord, RecordIter, StackId};

    use super::*;
    use crate::format::block_stats::BlockStats;

    fn encoded(words: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; words.len() * MAX_BYTES_PER_WORD];
        let (length, stats) = encode(words, &mut bytes);
        assert_eq!(stats, BlockStats::of(words));
        bytes[..length].to_vec()
    }

    /// Few distinct values, so that shapes, fields and texts repeat; and some that are extreme.
    fn word() -> impl Strategy<Value = u64> {
        let of_any_length = (any::<u64>(), 0..64).prop_map(|(number, shift)| number >> shift);
        let upper_half = any::<u32>().prop_map(|half| u64::from(half) << 32);
        prop_oneof![0..3_u64, of_any_length, upper_half, Just(u64::MAX)]
    }

    fn record() -> impl Strategy<Value = Vec<u64>> {
        let text = prop::option::of(prop_oneof![
            Just(b"again".to_vec()),
            prop::collection::vec(any::<u8>(), 0..40)
        ]);
        let fields =
            prop_oneof![prop::collection::vec(word(), 0..3), prop::collection::vec(word(), 63)];
        (0..3_u16, 1..3_u32, [word(), word(), word()], fields, text, any::<bool>()).prop_map(
            |(id, thread, [start, end, correlation], fields, text, is_in_ticks)| {
                let mut record = OwnedRecord::new(Operation::new(Domain::Hip, id));
                record = record.with_thread(thread).with_times(start, end);
                record = record.with_correlation_id(correlation);
                for (index, value) in fields.into_iter().enumerate() {
                    record = record.with_field(index, value);
                }
                if let Some(text) = text {
                    record = record.with_text(text);
                }
                let mut words = record.as_record().words().to_vec();
                words[0] |= if is_in_ticks { IN_TICKS } else { 0 };
                words
            },
        )
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn records_come_back_as_they_were(records in prop::collection::vec(record(), 0..40)) {
            let words = records.concat();
            prop_assert_eq!(decode(&encoded(&words), words.len()), Some(words));
        }

        #[test]
        fn runs_of_consecutive_records_come_back_as_they_were(
            (kinds, first_id) in ([record(), record(), record()], word()),
            steps in prop::collection::vec((0..3_usize, word(), word(), 0..8), 0..60),
        ) {
            let mut words = Vec::new();
            let mut time = 0_u64;
            let mut id = first_id;
            for (kind, gap, duration, chance) in steps {
                let mut record = kinds[kind].clone();
                id = id.wrapping_add(1 + u64::from(chance == 0));
                let start = time.wrapping_add(gap);
                time = start.wrapping_add(duration);
                record[1..4].copy_from_slice(&[start, time, id]);
                words.extend(record);
            }
            prop_assert_eq!(decode(&encoded(&words), words.len()), Some(words));
        }

        #[test]
        fn damaged_bytes_give_whole_records_within_the_limit_or_nothing(
            records in prop::collection::vec(record(), 1..20),
            (place, byte) in any::<(prop::sample::Index, u8)>(),
        ) {
            let words = records.concat();
            let mut bytes = encoded(&words);
            *place.get_mut(&mut bytes) = byte;
            if let Some(decoded) = decode(&bytes, words.len()) {
                prop_assert!(decoded.len() <= words.len());
                prop_assert_eq!(RecordIter::new(&decoded).map(|record| record.words().len()).sum::<usize>(), decoded.len());
            }
        }
    }

    #[test]
    fn shapes_past_those_that_a_tag_can_name_come_back_too() {
        let call = |at: u32| OwnedRecord::new(HipOp::GetDevice).with_thread(at % 600);
        let words: Vec<u64> =
            (0..1800).flat_map(|at| call(at).as_record().words().to_vec()).collect();
        assert_eq!(decode(&encoded(&words), words.len()), Some(words));
    }

    #[test]
    fn a_block_that_is_cut_short_is_refused() {
        let call = OwnedRecord::new(HipOp::GetDevice).with_times(1 << 40, 1 << 41);
        let words = call.as_record().words().repeat(2);
        let bytes = encoded(&words);
        let whole = encoded(&words[..4]).len();
        for length in (1..bytes.len()).filter(|length| *length != whole) {
            assert_eq!(decode(&bytes[..length], words.len()), None, "{length}");
        }
    }

    #[test]
    fn another_stack_takes_two_bytes() {
        let call = |stack: u32| OwnedRecord::new(HipOp::Free).with_stack(StackId::new(stack));
        let size = |stacks: [u32; 3]| {
            let words = stacks.map(|stack| call(stack).as_record().words().to_vec()).concat();
            assert_eq!(decode(&encoded(&words), words.len()).as_ref(), Some(&words));
            encoded(&words).len()
        };
        // Each of these records has a mask anyway, since its correlation id is not the next.
        assert_eq!(size([50, 9, 40]), size([50, 50, 50]) + 2 * 2);
    }

    #[test]
    fn a_plain_call_takes_a_few_bytes() {
        let call = |id: u64| {
            OwnedRecord::new(HipOp::GetDevice)
                .with_times(id * 5000, id * 5000 + 200)
                .with_correlation_id(id)
        };
        let words: Vec<u64> =
            (1..=1000).flat_map(|id| call(id).as_record().words().to_vec()).collect();
        assert_eq!(encoded(&words).len(), 8 + 5 * 1000);
    }
}
