//! Starting a runner's program in the workspace's sandbox, with its home furnished as its settings say.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use journal::State;
use serde_json::Value;
use workspace::process::Command;
use workspace::sandbox::{KeptHome, Policy};
use workspace::tools::Workspace;

use crate::connection::Connection;
use crate::settings::Files;
use crate::{Gateway, Settings};

pub async fn launch(
    state: &State,
    workspace: &Workspace,
    settings: &Settings,
    gateway: &Gateway,
) -> io::Result<Connection> {
    let (mut env, mut files) = (settings.env.clone(), settings.files.clone());
    let mut words =
        Words(vec![("url", format!("http://127.0.0.1:{}", gateway.port)), ("token", gateway.token.clone())]);
    if let Some(model) = &gateway.model {
        let unspoken = || io::Error::other(format!("it does not speak {}, as its model does", model.protocol));
        let protocol = settings.gateway.protocols.get(model.protocol).ok_or_else(unspoken)?;
        env.extend(settings.gateway.env.clone());
        add_files(&mut files, &settings.gateway.files);
        words.0.extend([("protocol", protocol.clone()), ("context_window", state.context_window.to_string())]);
        words.0.push(("model", model.name.clone()));
    }
    if !state.setup.tools.is_empty() {
        add_files(&mut files, &settings.mcp_files);
    }
    let (settings, policy) = (settings.clone(), workspace.policy().clone());
    let sign_in_files =
        if state.setup.own_sign_in && settings.own_sign_in { settings.sign_in_files.clone() } else { Vec::new() };
    let name = state.head.runner.clone().unwrap_or_default();
    let command = tokio::task::spawn_blocking(move || {
        let program = settings.locate(&name).map_err(|(problem, fix)| io::Error::other(format!("{problem}. {fix}")))?;
        // The sandbox has the program's real place, and may lack a link to it.
        let program =
            if policy.may_read(program.parent().unwrap_or(&program)) { program } else { program.canonicalize()? };
        let env = furnish(&policy, (files, &sign_in_files), env, &mut words)?;
        io::Result::Ok(Command::new(program).args(settings.args.iter().map(|arg| words.fill(arg))).envs(env))
    });
    let command = command.await??;
    workspace.network().proxy().inspect(|proxy| proxy.set_gateway(Some(gateway.port)));
    Ok(Connection::new(workspace.spawn(command.piped()).await?))
}

/// A later text replaces an earlier one of the same file, unless that is TOML, which can be added to.
fn add_files(files: &mut Files, more: &Files) {
    for (place, text) in more {
        let earlier = files.remove(place).filter(|_| place.extension().is_some_and(|it| it == "toml"));
        files.insert(place.clone(), format!("{}{text}", earlier.map(|it| it + "\n").unwrap_or_default()));
    }
}

/// Writes the program's files into its home, and returns its variables. It blocks.
fn furnish(
    policy: &Policy,
    (files, sign_in_files): (Files, &[PathBuf]),
    env: BTreeMap<String, String>,
    words: &mut Words,
) -> io::Result<Vec<(String, String)>> {
    let kept: KeptHome = policy.keep_home()?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    words.0.splice(..0, [("home", text(&kept.home)), ("tmp", text(&kept.temporary))]);
    for (place, template) in files {
        let unwritten = |error| io::Error::other(format!("cannot write ~/{}: {error}", place.display()));
        kept.write(&place, &words.fill_quoted(&template)).map_err(unwritten)?;
    }
    for (place, user_home) in
        sign_in_files.iter().filter_map(|file| file.strip_prefix("~").ok().zip(policy.user_home()))
    {
        // Without it, the program says itself that it is not signed in.
        kept.link_sign_in(place, user_home).ok();
    }
    // Without a sandbox, these would be the user's own.
    let folders = [("HOME", ""), ("XDG_CONFIG_HOME", "/.config"), ("XDG_DATA_HOME", "/.local/share")];
    let folders = folders.map(|(name, below)| (name.to_owned(), text(&kept.home) + below));
    Ok(folders
        .into_iter()
        .chain(env.into_iter().map(|(name, template)| (name, words.fill_quoted(&template))))
        .collect())
}

/// What each `{name}` in a runner's settings stands for. A caller chooses the model's name, so that is filled in last.
struct Words(Vec<(&'static str, String)>);

impl Words {
    fn fill(&self, template: &str) -> String {
        self.fill_with(template, str::to_owned)
    }

    /// No value can end the string of JSON or TOML that it stands in.
    fn fill_quoted(&self, template: &str) -> String {
        self.fill_with(template, |value| {
            let quoted = Value::from(value).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        })
    }

    fn fill_with(&self, template: &str, write: impl Fn(&str) -> String) -> String {
        self.0
            .iter()
            .fold(template.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), &write(value)))
    }
}
