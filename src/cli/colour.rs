//! Colour, for a terminal only.

use std::io::IsTerminal;

use crate::api::Phase;

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Colour {
    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Available => Self::Green,
            Phase::Failed | Phase::Unavailable | Phase::Unknown => Self::Red,
            Phase::Pending | Phase::Progressing | Phase::PartialAvailable | Phase::Terminating => Self::Yellow,
        }
    }
}

/// The default paints nothing.
#[derive(Clone, Copy, Default)]
pub struct Palette(bool);

impl Palette {
    pub fn for_stdout() -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self(has_screen() && !declined)
    }

    pub fn paint(self, colour: Colour, text: impl std::fmt::Display) -> String {
        if self.0 { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.to_string() }
    }
}

/// Whether standard output is a terminal that takes control codes.
pub fn has_screen() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
