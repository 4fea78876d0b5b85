//! Records as the bytes of a block, and back. It knows no domain, and every block stands alone.
//!
//! A record is written as how it differs from earlier ones. Records with the same first word
//! (operation, layout and thread) have one *shape*; shapes and texts are numbered as they first come.
//!
//! ```text
//! head: u16     bits 0-2, 3-5: the bytes that start and end take, less 1
//!               bit 6: has a mask; bit 7: has a text; bits 8-15: the shape, or 255
//! start         less the end of the last record in the same unit, ticks or nanoseconds; zigzag
//! end           less the start
//! shape         if the head has 255
//! first word    in 8 bytes, if the shape is new
//! mask          bit 0: the correlation id is not the last one plus 1
//!               bit 1 + i: field i is not as in the shape's last record, or 0 at first
//! differences   one for each bit of the mask; zigzag
//! text          length * 2 and the bytes; or the number of an earlier text * 2 + 1.
//!               With none, it is that of the shape's last record
//! ```
//!
//! The numbers after the end are LEB128. The times' lengths cannot be foreseen, so they stand in the
//! head, where neither side has to branch on them.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;
use rocscope_plugin::abi::IN_TICKS;

/// No word takes more when it is encoded.
pub const MAX_BYTES_PER_WORD: usize = 16;

const HEAD_BYTES: usize = 2;
/// The most that a head and the times take.
const FRONT_BYTES: usize = HEAD_BYTES + 2 * 8;
const END_SHIFT: u32 = 3;
const WITH_MASK: u16 = 1 << 6;
const WITH_TEXT: u16 = 1 << 7;
const SHAPE_SHIFT: u32 = 8;
/// In a head, it stands for this shape and all later ones.
const FAR_SHAPE: usize = 255;

/// Which of the two last ends a record's start is measured from.
#[inline(always)]
fn unit(first_word: u64) -> usize {
    usize::from(first_word & IN_TICKS != 0)
}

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
    use rocscope_plugin::{Domain, HipOp, Operation, OwnedRecord, RecordIter};

    use super::*;
    use crate::format::block_stats::Summary;

    fn encoded(words: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; words.len() * MAX_BYTES_PER_WORD];
        let (length, summary) = encode(words, &mut bytes);
        assert_eq!(summary, Summary::of(words));
        bytes[..length].to_vec()
    }

    /// Few distinct values, so that shapes, fields and texts repeat; and some that are extreme.
    fn word() -> impl Strategy<Value = u64> {
        let of_any_length = (any::<u64>(), 0..64).prop_map(|(number, shift)| number >> shift);
        prop_oneof![0..3_u64, of_any_length, Just(u64::MAX)]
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
                let record = OwnedRecord::new(Operation::new(Domain::Hip, id)).with_thread(thread);
                let record = record.with_times(start, end).with_correlation_id(correlation);
                let record = fields
                    .iter()
                    .enumerate()
                    .fold(record, |record, (at, value)| record.with_field(at, *value));
                let mut words =
                    text.iter().fold(record, OwnedRecord::with_text).as_record().words().to_vec();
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
        fn so_do_runs_of_records_that_follow_each_other(
            (kinds, first_id) in ([record(), record(), record()], word()),
            steps in prop::collection::vec((0..3_usize, word(), word(), 0..8), 0..60),
        ) {
            let (mut words, mut time, mut id) = (Vec::new(), 0_u64, first_id);
            for (kind, gap, duration, warning) in steps {
                let mut record = kinds[kind].clone();
                id = id.wrapping_add(1 + u64::from(warning == 0));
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
    fn shapes_past_those_that_a_head_can_name_come_back_too() {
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
