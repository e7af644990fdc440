{
  lib,
  rustPlatform,
  installShellFiles,
  # The built-in plugins, by their cargo features.
  plugins ? (lib.importTOML ../Cargo.toml).features.default,
}:
let
  manifest = lib.importTOML ../Cargo.toml;
  known = manifest.features.default;
  unknown = lib.subtractLists known plugins;
in
assert lib.assertMsg (unknown == [ ]) "Waypost has no plugin ${toString unknown}; it has ${toString known}";
rustPlatform.buildRustPackage {
  pname = "waypost";
  inherit (manifest.workspace.package) version;
  src = lib.cleanSource ../.;
  cargoLock.lockFile = ../Cargo.lock;
  buildType = "dist";
  buildNoDefaultFeatures = true;
  buildFeatures = plugins;
  # The tests need every plugin, and programs that a Nix build does not have.
  doCheck = false;
  nativeBuildInputs = [ installShellFiles ];
  postInstall = ''
    export WAYPOST_HOME=$TMPDIR
    installShellCompletion --cmd waypost \
      --bash <($out/bin/waypost completions bash) \
      --zsh <($out/bin/waypost completions zsh) \
      --fish <($out/bin/waypost completions fish)
  '';
  meta = {
    inherit (manifest.package) description;
    license = lib.licenses.mit;
    mainProgram = "waypost";
  };
}
