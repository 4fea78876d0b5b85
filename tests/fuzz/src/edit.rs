//! One harm done to one file.

/// Files are mostly zeros, so edits go to the pieces of this size that are not.
const PIECE_BYTES: usize = 64;

/// An edit, as any bytes give one.
#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub(crate) file: u8,
    kind: u8,
    piece: u16,
    within: u8,
    value: [u8; 8],
}

impl Edit {
    /// How many bytes make one.
    pub const BYTES: usize = 13;

    /// The edits that some bytes stand for.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<{ Self::BYTES }>().0.iter().map(
            |&[file, kind, low, high, within, value @ ..]| Self {
                file,
                kind: kind % 16,
                piece: u16::from_le_bytes([low, high]),
                within,
                value,
            },
        )
    }

    /// Whether it leaves the file's length alone.
    pub fn is_overwrite(&self) -> bool {
        self.kind < 12
    }

    /// `used` are the offsets of the pieces that were not zeros at first.
    pub(crate) fn apply(&self, file: &mut Option<Vec<u8>>, used: &[usize]) {
        let Some(bytes) = file else { return };
        let piece = used.get(usize::from(self.piece) % used.len().max(1)).copied().unwrap_or(0);
        let at = (piece + usize::from(self.within) % PIECE_BYTES).min(bytes.len());
        let stretch = at..(at + usize::from(self.value[0])).min(bytes.len());
        let mut overwrite = |at: usize, with: &[u8]| {
            bytes[at..].iter_mut().zip(with).for_each(|(byte, new)| *byte = *new);
        };
        match self.kind {
            0..4 => overwrite(at, &self.value[..1]),
            4..6 => overwrite(at, &self.value),
            6..9 => overwrite(at / 8 * 8, &self.value),
            9 => overwrite(at / 8 * 8, &u64::MAX.to_le_bytes()),
            10 => overwrite(at / 8 * 8, &(1_u64 << (self.value[0] % 64)).to_le_bytes()),
            11 => bytes[stretch].fill(0),
            12 => bytes.truncate(at),
            13 => drop(bytes.drain(stretch)),
            14 => bytes.extend_from_within(at..(at + 4096).min(bytes.len())),
            _ => *file = None,
        }
    }
}

pub(crate) fn used_pieces(bytes: &[u8]) -> Vec<usize> {
    let pieces = bytes.chunks(PIECE_BYTES).enumerate();
    let used = pieces.filter(|(_, piece)| piece.iter().any(|byte| *byte != 0));
    used.map(|(index, _)| index * PIECE_BYTES).collect()
}
