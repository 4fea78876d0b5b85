//! A report that is read back from its JSON.

use rocscope_plugin::{Result, secrets};

use crate::report::{self, Report};
use crate::untraced;

/// A report, read from its JSON.
pub struct Saved(pub(super) Report);

impl Saved {
    /// Reads what `rocscope report --json` printed, also as an editor or another shell saved it.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
        };
        let text = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
        };
        let not_ours = "it is not what `rocscope report --json` prints";
        let report: Report =
            serde_json::from_str(&text).map_err(|cause| format!("{not_ours}: {cause}"))?;
        match (report.format.as_str(), report.version) {
            (report::FORMAT, ..=report::VERSION) => Ok(Self::of(report)),
            (report::FORMAT, newer) => {
                Err(format!("it is a report of version {newer}; upgrade rocscope").into())
            }
            _ => Err(not_ours.into()),
        }
    }

    /// An older report has its command as it was typed, and what went untraced only in its ledger.
    fn of(mut report: Report) -> Self {
        report.command = secrets::mask(&report.command);
        if report.untraced.is_empty() {
            report.untraced = untraced::of_saved_ledger(&report.ledger);
        }
        Self(report)
    }
}
