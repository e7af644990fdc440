// Runs oidc-provider, a certified OpenID provider, with its built-in login page. A person's groups follow their name.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.env.WAYPOST_TOOLS}/node/`);
const { default: Provider } = await import(pathToFileURL(require.resolve("oidc-provider")));
const [port, redirect] = process.argv.slice(2);
const secret = "a secret: with+marks%";

new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "console", client_secret: secret, redirect_uris: [redirect] },
    { client_id: "indexer", client_secret: "indexer", grant_types: ["client_credentials"], response_types: [] },
  ],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: sub.split(".").slice(1) }) }),
  extraTokenClaims: () => ({ groups: ["search"] }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }) },
  },
}).listen(Number(port), "127.0.0.1");
