//! `make bench`. Everything is timed with default settings: a fresh instance for each call, and
//! the schema check, gates, limits and journal all on.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tackroom::{Host, Options, Session};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

const SPINNERS: usize = 8;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (home, compiler) =
        (Some(folder.path().join("home")), Some(env!("CARGO_BIN_EXE_tackroom").into()));
    let host = Host::open(Options { home, compiler, ..Options::default() })?;
    let settings = host.settings(folder.path())?;
    tackroom::runtime().build()?.block_on(async {
        for guest in ["mirror", "probe"] {
            let file = format!("{}/{guest}.wasm", env!("TACKROOM_GUESTS"));
            host.install(&file, &settings).await?;
        }
        let session =
            Arc::new(host.session(folder.path(), settings, tackroom::Offer::Everything)?);
        // For the comparison with a peer.
        if std::env::args().any(|it| it == "median") {
            let mut times = fresh_calls(&session).await?;
            times.sort();
            println!("{}", times[times.len() / 2].as_secs_f64());
            return Ok(());
        }
        report("fresh in-process call", "a median of 22 µs", fresh_calls(&session).await?);
        report(
            &format!("request while {SPINNERS} guests spin"),
            "10 ms",
            requests_among_spinners(session).await?,
        );
        Ok(())
    })
}

async fn echo(session: &Session) -> Result<()> {
    let report = session.call("mirror_echo", json!({ "input": "hello" })).await?;
    ensure!(report.outcome().is_some_and(|outcome| outcome.value == "hello"), "a wrong result");
    Ok(())
}

async fn fresh_calls(session: &Session) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for _ in 0..101_000 {
        let started = Instant::now();
        echo(session).await?;
        times.push(started.elapsed());
    }
    Ok(times.split_off(1_000))
}

/// Timed from the far side of a socket, since the wait to be noticed is the part that suffers.
async fn requests_among_spinners(session: Arc<Session>) -> Result<Vec<Duration>> {
    let spin = json!({ "steps": [["greed", "spin", "0"]] });
    let spinners: Vec<_> = (0..SPINNERS)
        .map(|_| (session.clone(), spin.clone()))
        .map(|(session, spin)| {
            tokio::spawn(async move { session.call("probe_act", spin).await.map(drop) })
        })
        .collect();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = std::net::TcpStream::connect(listener.local_addr()?)?;
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await?;
        while let Ok(byte) = socket.read_u8().await {
            echo(&session).await?;
            socket.write_u8(byte).await?;
        }
        anyhow::Ok(())
    });

    let time = move |_| {
        std::thread::sleep(Duration::from_micros(fastrand::u64(1000..4000)));
        let started = Instant::now();
        client.write_all(&[0]).and_then(|()| client.read_exact(&mut [0]))?;
        Ok(started.elapsed())
    };
    let times = tokio::task::spawn_blocking(move || (0..1_000).map(time).collect()).await?;
    ensure!(spinners.iter().all(|spinner| !spinner.is_finished()), "a spinner stopped early");
    times
}

fn report(what: &str, target: &str, mut times: Vec<Duration>) {
    times.sort();
    let mean = times.iter().sum::<Duration>() / times.len() as u32;
    let (median, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("{what}: median {median:.1?}, mean {mean:.1?}, p99 {p99:.1?} (target: {target})");
}
