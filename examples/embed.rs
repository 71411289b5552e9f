// Usage: embed SKILL GOAL, with the model in the settings of TACKROOM_HOME.

use serde_json::json;
use tackroom::{Host, NativeTool, Options, RunRequest};

fn main() -> anyhow::Result<()> {
    // Components are compiled in a child process, which is this program again.
    tackroom::serve_compile_request();
    let [_, skill, goal] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: embed SKILL GOAL");
    };

    let today =
        NativeTool::new("clock_today", "Today's date.", json!({ "type": "object" }), |_| async {
            Ok(jiff::Timestamp::now().strftime("%F").to_string().into())
        });
    let host = Host::open(Options {
        home: std::env::var_os("TACKROOM_HOME").map(Into::into),
        tools: vec![today.only_reading()],
        ..Options::default()
    })?;

    tackroom::runtime().build()?.block_on(async {
        host.install(skill, &host.settings(".".as_ref())?).await?;
        let request = RunRequest {
            goal: goal.clone(),
            workflow: Some("quick".into()),
            ..RunRequest::default()
        };
        let report = host.runs().start(request).await?;
        println!("{}: {}", report.run.status, report.output);
        Ok(())
    })
}
