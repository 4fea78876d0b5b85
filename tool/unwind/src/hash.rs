//! The hash by which stacks are told apart.
//!
//! Only the hash of a stack is kept, so all 64 bits have to be good. Among the most stacks that the
//! table holds, two then collide in fewer than one process in a billion.

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A running hash.
#[derive(Clone, Copy)]
pub(crate) struct Hash(pub(crate) u64);

impl Hash {
    pub(crate) const EMPTY: Self = Self(0x243f_6a88_85a3_08d3);

    #[inline(always)]
    #[must_use]
    pub(crate) fn word(self, word: u64) -> Self {
        let product = u128::from(self.0 ^ word) * u128::from(MULTIPLIER);
        Self(product as u64 ^ (product >> 64) as u64)
    }

    #[must_use]
    pub(crate) fn bytes(self, bytes: &[u8]) -> Self {
        let mut hash = self.word(bytes.len() as u64);
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            hash = hash.word(u64::from_le_bytes(word));
        }
        hash
    }
}

/// The index of a key in a table of `1 << bits` entries.
#[inline(always)]
pub(crate) fn slot(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(MULTIPLIER) >> (64 - bits)) as usize
}
