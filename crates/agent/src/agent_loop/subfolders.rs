//! Tells the model of a subfolder's instructions, once it has touched a file there.
//!
//! They come as a message, since the system prompt must not change. The history itself shows which the model has, so
//! they come again after a compaction or a rewind has taken them away.

use std::path::{Path, PathBuf};

use journal::args::Args;
use journal::definition::Instructions;
use journal::message::{Message, ToolCall};
use journal::tool::Tool;
use journal::{Sender, State, Step};
use runtime::Driver;

use super::Host;
use super::resources::Resources;
use crate::prompt::subfolders::{self, Subfolder};

impl Resources {
    /// Records the instructions that the latest turn's calls make due.
    pub(super) async fn tell_of_subfolders<H: Host>(&mut self, driver: &mut Driver<'_, H>) {
        let state = &driver.state;
        self.instructed_turn = state.status.lifetime_turns;
        let is_told = |folder: &Path| {
            let heading = subfolders::heading(folder);
            state.history.iter().any(|it| matches!(it, Message::User { text, .. } if text.starts_with(&heading)))
        };
        let mut folders = self.touched_folders(state);
        folders.retain(|folder| !self.plain_folders.contains(folder) && !is_told(folder));
        if folders.is_empty() {
            return;
        }
        let (setup, policy, root) =
            (state.setup.clone(), self.workspace.policy().clone(), self.workspace.root().to_owned());
        let window = state.context_window;
        let load = move || subfolders::load(&setup, &policy, &root, folders, window);
        let (loaded, warnings) = tokio::task::spawn_blocking(load).await.unwrap_or_default();
        for Subfolder { path, message } in loaded {
            match message {
                Some(text) => {
                    driver.record(Step::Told { source: Sender::Instructions, text: self.workspace.mask(text) })
                }
                None => _ = self.plain_folders.insert(path),
            }
        }
        for warning in warnings {
            if !driver.state.status.warnings.contains(&warning) {
                driver.record(Step::Warned(warning));
            }
        }
    }

    /// The folders between the working folder and the files that the latest turn read or changed, outermost first.
    fn touched_folders(&self, state: &State) -> Vec<PathBuf> {
        if state.setup.definition.instructions == Instructions::Off {
            return Vec::new();
        }
        let turn = state.history.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        let Some([Message::Assistant(reply), results @ ..]) = turn.map(|at| &state.history[at..]) else {
            return Vec::new();
        };
        let root = self.workspace.root();
        let file_of = |call: &ToolCall| {
            let output = results.iter().find_map(|message| match message {
                Message::Tool(result) if result.call_id == call.id && !result.output.is_error => Some(&result.output),
                _ => None,
            })?;
            match &output.saw {
                Some(sight) => Some(root.join(&sight.path)),
                None if matches!(Tool::from_name(&call.name), Some(Tool::Edit | Tool::Grep)) => {
                    Some(self.workspace.real_path(Args(&call.args).text("path").ok()?)).filter(|path| path.is_file())
                }
                None => None,
            }
        };
        let mut folders = Vec::new();
        for file in reply.calls.iter().filter_map(file_of) {
            let below_root = file.ancestors().skip(1).take_while(|folder| *folder != root && folder.starts_with(root));
            folders.extend(below_root.map(Path::to_owned));
        }
        folders.sort();
        folders.dedup();
        folders
    }
}
