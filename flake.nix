{
  description = "An LLM provider-routing proxy";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      systems = [
        "x86_64-linux"
        "aarch64-linux"
        "aarch64-darwin"
      ];
    in
    {
      overlays.default = final: _: { waypost = final.callPackage ./deploy/package.nix { }; };

      packages = nixpkgs.lib.genAttrs systems (system: {
        default = nixpkgs.legacyPackages.${system}.callPackage ./deploy/package.nix { };
        minimal = self.packages.${system}.default.override { plugins = [ ]; };
      });
    };
}
