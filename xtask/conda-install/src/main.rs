//! Solves for conda-forge packages and installs them into a new environment, with rattler.
//!
//! rattler checks each download against the SHA-256 in the channel's index.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackage, VirtualPackageOverrides};

fn main() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let (Some(downloads), Some(prefix)) = (arguments.next(), arguments.next()) else {
        bail!("usage: rocscope-conda-install DOWNLOAD_FOLDER PREFIX PACKAGE...");
    };
    let specs = arguments
        .map(|spec| MatchSpec::from_str(&spec.to_string_lossy(), ParseStrictness::Lenient))
        .collect::<Result<_, _>>()?;
    let (downloads, prefix) = (PathBuf::from(downloads), PathBuf::from(prefix));
    #[expect(deprecated, reason = "it lacks post-quantum secrecy, and these downloads are public")]
    rustls::crypto::ring::default_provider().install_default().expect("no provider is set yet");
    tokio::runtime::Runtime::new()?.block_on(install(&downloads, &prefix, specs))
}

async fn install(downloads: &Path, prefix: &Path, specs: Vec<MatchSpec>) -> Result<()> {
    let platform = Subdir::current().context("conda-forge has no packages for this platform")?;
    let config = ChannelConfig::default_with_root_dir(env::current_dir()?);
    let channel = Channel::from_str("conda-forge", &config)?;

    eprintln!("reading conda-forge's index");
    let gateway = Gateway::builder().with_cache_dir(downloads.join("index")).finish();
    let query = gateway.query([channel], [platform, Subdir::NoArch], specs.clone());
    let available = query.recursive(true).await.context("cannot read conda-forge's index")?;

    let machine = VirtualPackage::detect(&VirtualPackageOverrides::default(), None)?;
    let task = SolverTask {
        specs,
        virtual_packages: machine.into_iter().map(Into::into).collect(),
        ..SolverTask::from_iter(&available.repodata)
    };
    let packages = resolvo::Solver.solve(task).context("the packages do not fit this machine")?;

    eprintln!("downloading and installing {} packages", packages.records.len());
    let installer =
        Installer::new().with_package_cache(PackageCache::new(downloads.join("packages")));
    installer.install(prefix, packages.records).await?;
    Ok(())
}
