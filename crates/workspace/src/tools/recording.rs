//! What a command has written that the model has yet to see. A file is made only if that may be too much to show.

use std::sync::Arc;

use super::capture::{Capture, Decoder};
use super::context::Context;
use super::output::{MAX_BYTES, with_note};
use super::saved::Saved;

pub struct Recording {
    context: Arc<Context>,
    decoder: Decoder,
    pub unseen: Capture,
    saved: Option<Saved>,
}

impl Recording {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), decoder: Decoder::default(), unseen: Capture::default(), saved: None }
    }

    /// Returns the text that was added.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let text = self.decoder.push(&self.context.mask, bytes);
        self.add(text)
    }

    /// Like [`Self::push`], but keeps little more in memory than can be shown, since a run may have many jobs.
    pub fn push_of_job(&mut self, bytes: &[u8]) {
        self.push(bytes);
        self.unseen.shorten(2 * MAX_BYTES);
    }

    /// Like [`Self::push`], for the end of the output.
    pub fn flush(&mut self) -> String {
        let text = self.decoder.flush(&self.context.mask);
        self.add(text)
    }

    fn add(&mut self, text: String) -> String {
        self.unseen.push(&text);
        match &mut self.saved {
            Some(saved) => saved.append(&self.context, &text),
            None if self.unseen.total_bytes > MAX_BYTES => _ = self.save(),
            None => {}
        }
        text
    }

    /// Has what is unseen, and all that follows, written to a file.
    pub fn save(&mut self) -> &Saved {
        self.saved.get_or_insert_with(|| Saved::new(&self.context, &self.unseen.end))
    }

    /// What is unseen, as far as it fits. For `crowded`, see [`Capture::excerpt`].
    pub fn take(&mut self, crowded: bool) -> String {
        if self.unseen.fits() {
            return std::mem::take(&mut self.unseen).end;
        }
        let saved = self.save().whereabouts();
        let unseen = std::mem::take(&mut self.unseen);
        let note = format!("Output truncated: this is the end of {} bytes. {saved}", unseen.total_bytes);
        with_note(unseen.excerpt(crowded), &note)
    }
}
