//! The architectures that can be simulated.

use std::str::FromStr;

/// A GPU architecture. Each is simulated as one product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gfx {
    /// Instinct MI210.
    #[default]
    Gfx90a,
    /// Instinct MI300X.
    Gfx942,
    /// Instinct MI355X.
    Gfx950,
    /// Radeon RX 7900 XTX.
    Gfx1100,
    /// Radeon 8060S, which is part of an APU.
    Gfx1151,
    /// Radeon RX 9070 XT.
    Gfx1201,
    /// Instinct MI455X.
    Gfx1250,
}

impl Gfx {
    const ALL: [Self; 7] = [
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx950,
        Self::Gfx1100,
        Self::Gfx1151,
        Self::Gfx1201,
        Self::Gfx1250,
    ];

    /// The name that compilers and `rocminfo` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx950 => "gfx950",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1151 => "gfx1151",
            Self::Gfx1201 => "gfx1201",
            Self::Gfx1250 => "gfx1250",
        }
    }
}

impl FromStr for Gfx {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|gfx| gfx.name() == text);
        known.ok_or_else(|| format!("give one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
