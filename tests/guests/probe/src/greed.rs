//! Ways to use up what the host has.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::time::Duration;

use wasip2::http::types::Fields;

use crate::Step;

const MIB: usize = 1 << 20;

pub fn perform(step: &[&str]) -> Step {
    let [what, amount] = *step else { return Err("unknown step".into()) };
    let amount: usize = amount.parse()?;
    match what {
        "spin" => (0..u64::MAX).for_each(|turn| _ = black_box(turn)),
        "sleep" => std::thread::sleep(Duration::from_millis(amount as u64)),
        "recurse" => _ = recurse(amount),
        "memory" => drop(black_box((0..amount).map(|_| vec![1u8; MIB]).collect::<Vec<_>>())),
        "result" => return Ok("x".repeat(amount * MIB)),
        "log" => (0..amount).for_each(|_| eprintln!("{}", "x".repeat(MIB))),
        "random" => drop(wasip2::random::random::get_random_bytes((amount * MIB) as u64)),
        "disk" => {
            let mut file = File::create("/workspace/big")?;
            (0..amount).try_for_each(|_| file.write_all(&vec![1; MIB]))?
        }
        "files" => (0..amount).try_for_each(|n| fs::write(format!("/workspace/{n}"), ""))?,
        "handles" => {
            let open = |_| File::open("/workspace/a.txt");
            drop((0..amount).map(open).collect::<Result<Vec<_>, _>>()?)
        }
        "headers" => {
            let fields = Fields::new();
            (0..amount).try_for_each(|_| fields.append("x-flood", &[b'x'; 1000]))?
        }
        // Leaves a mark in memory, and reports whether an earlier call left one.
        "residue" => {
            let page = std::arch::wasm32::memory_grow::<0>(1);
            let mark = (page << 16) as *mut usize;
            // SAFETY: the page has just been added, and nothing else uses it.
            return Ok(unsafe { mark.replace(amount) }.to_string());
        }
        _ => return Err("unknown step".into()),
    }
    Ok(String::new())
}

fn recurse(depth: usize) -> usize {
    if depth == 0 { 0 } else { black_box(recurse(black_box(depth - 1))) + 1 }
}
