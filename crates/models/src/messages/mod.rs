//! Anthropic's Messages protocol.

mod decode;
mod encode;

pub(super) use decode::{Counts, StreamDecoder};
pub(super) use encode::RequestEncoder;
