//! The benchmark's load generator and mock provider. The `run` script puts a gateway between them.

mod load;
mod process;
mod upstream;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Serve the mock provider on 127.0.0.1.
    Upstream {
        #[arg(long)]
        port: u16,
        /// Exit after this many seconds.
        #[arg(long, default_value_t = 7200)]
        lifetime: u64,
    },
    /// Send one workload through a gateway and print one line of JSON.
    Load(load::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Upstream { port, lifetime } => upstream::serve(port, lifetime).await,
        Command::Load(options) => load::run(options).await,
    }
}
