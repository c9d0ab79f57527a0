//! Checks the set-up that a server would get if it were started now. It starts nothing, and downloads nothing.

use std::path::Path;
use std::time::Duration;

use agent::definition::Library;
use anyhow::{Context, Result, ensure};
use api::Check;
use api::CheckTopic::{Database, Providers, Server, Settings};

use super::{Presence, is_taken};
use workspace::repository::Location;
use workspace::sandbox::Sandbox;

use crate::checkup;
use crate::config::{self, Config};
use crate::home::{Home, variable};
use crate::store::survey::Survey;
use crate::store::{OLDEST_POSTGRES, is_disk_full, latest_schema, outside, private};

const PATIENCE: Duration = Duration::from_secs(8);

pub async fn examine(home: &Home, cwd: &Path) -> Vec<Check> {
    let file = home.path().join(config::FILE_NAME);
    let (settings, config) = match Config::load(home, Vec::new()) {
        Ok(config) if file.exists() => (Settings.ok(file.display().to_string()), config),
        Ok(config) => (Settings.ok(format!("there is no {}, and none is needed", file.display())), config),
        Err(error) => {
            let fix = "Correct or remove that setting. The checks below use the defaults";
            (Settings.failed(format!("{error:#}"), fix), Config::default())
        }
    };
    let catalog = config.catalog(home);
    let runners = checkup::runners(&config.find_runners(catalog.as_ref().ok())).await;
    let providers = async {
        match catalog {
            Ok(catalog) => catalog.examine().await,
            Err(fault) => {
                vec![Providers.failed(fault.to_string(), "Correct it in config.toml, or in the provider's variables")]
            }
        }
    };
    let (database, providers, git) = tokio::join!(database(home), providers, checkup::git());
    let (sandbox, user_home) = (Sandbox::new(config.sandbox_settings(), home.path()), std::env::home_dir());
    let library = Library::new(home.path(), user_home.as_deref(), sandbox, config.mcp.keys().cloned().collect());
    let agents = checkup::agents(&library.list(&Location::of(cwd)));
    [vec![settings, database, checkup::sandbox(&config.sandbox)], providers, agents, runners, vec![git]].concat()
}

/// Tries a model as a server would that was started now.
pub async fn try_model(home: &Home, name: &str) -> Vec<Check> {
    match Config::load(home, Vec::new()).and_then(|config| config.catalog(home)) {
        Ok(catalog) => catalog.try_model(name).await,
        Err(error) => vec![Settings.failed(format!("{error:#}"), "Correct or remove that setting")],
    }
}

/// For when no server has answered: says whether one could be started.
pub async fn check_address(home: &Home) -> Check {
    let listen = Config::load(home, Vec::new()).unwrap_or_default().listen;
    if let Ok(Some(server)) = Presence::find(home) {
        let fix = "See server.log in its home. `subagentd shutdown` stops it";
        Server.failed(format!("it runs, but does not answer at {}", server.listen), fix)
    } else if is_taken(listen).await {
        Server.failed(format!("something else holds {listen}"), "Choose another address with SUBAGENTD_LISTEN")
    } else {
        Server.ok(format!("none is running; `subagentd run` starts one at {listen}"))
    }
}

async fn database(home: &Home) -> Check {
    if let Some(url) = variable("DATABASE_URL") {
        let fix = "Start that Postgres, or correct DATABASE_URL. Without it, the server runs a private one";
        return outside_database(&url).await.unwrap_or_else(|error| Database.failed(format!("{error:#}"), fix));
    }
    match private::installed(home.path()).await {
        Ok(Some(found)) => Database.ok(format!("a private Postgres {}, from {}", found.major, found.folder.display())),
        Ok(None) => Database.warning(
            "no suitable Postgres is installed, so the first start has to download one",
            "To do without the download, install Postgres, or set DATABASE_URL",
        ),
        Err(error) => {
            Database.failed(format!("{error:#}"), "Choose another home with SUBAGENTD_HOME, or set DATABASE_URL")
        }
    }
}

async fn outside_database(url: &str) -> Result<Check> {
    let options = outside::options(url)?;
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let looking = async {
        outside::require_sessions(&options).await?;
        anyhow::Ok(Survey::take(&options).await)
    };
    let survey = tokio::time::timeout(PATIENCE, looking).await;
    let survey = survey.with_context(|| format!("Postgres at {place} does not answer"))??;
    if survey.as_ref().is_err_and(is_disk_full) {
        return Ok(checkup::full_disk());
    }
    let Survey { major, schema, .. } =
        survey.map_err(|error| anyhow::anyhow!("cannot use Postgres at {place}: {error}"))?;
    ensure!(major >= OLDEST_POSTGRES, "Postgres {OLDEST_POSTGRES} or later is needed, and {place} runs {major}");
    ensure!(schema <= Some(latest_schema()), "a newer subagentd has used the database at {place}");
    Ok(Database.ok(format!("Postgres {major} answers at {place}")))
}
