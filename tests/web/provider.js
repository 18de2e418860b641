// Two real OpenID providers on loopback. It prints their issuers, and ends when its input closes.
// One gives a person's claims only in userinfo, the other only in the ID token.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const PEOPLE = {
  ana: { email: "ana@example.com", staff: { roles: ["approver", ...Array.from({ length: 400 }, (_, n) => `group-number-${n}`)] } },
  eve: { email: "eve@example.com", staff: { roles: ["viewer"] }, session_prefix: "eu/" },
  guest: { email: "guest@example.com" },
  unverified: { email: "ana@example.com", email_verified: false, staff: { roles: ["admin"] } },
  nameless: { staff: { roles: ["admin"] } },
};
// The provider's own pages load a font from elsewhere.
const FORM = `<!doctype html><link rel="icon" href="data:,"><title>Provider</title>
<form><label>Login <input name="login"></label><button>Enter</button><button name="refuse" value="1">Refuse</button></form>`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

async function start(name, userinfo, authMethod) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  // To a browser this is another site than 127.0.0.1, as a real provider is.
  const issuer = `http://localhost:${server.address().port}`;
  const provider = new Provider(issuer, {
    jwks: { keys: [key] },
    cookies: { keys: ["test"], names: { session: name } },
    pkce: { required: () => true },
    clientAuthMethods: [authMethod],
    clientDefaults: { token_endpoint_auth_method: authMethod, grant_types: ["authorization_code"], response_types: ["code"], id_token_signed_response_alg: "RS256" },
    claims: { email: ["email", "email_verified"], profile: ["staff", "session_prefix"] },
    features: { devInteractions: { enabled: false }, registration: { enabled: true }, userinfo: { enabled: userinfo } },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...PEOPLE[sub] }) }),
    renderError: (context, out) => (context.body = out),
  });
  const handle = provider.callback();
  server.on("request", async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer);
    if (!pathname.startsWith("/interaction/")) return handle(request, response);
    const finish = (result) => provider.interactionFinished(request, response, result);
    const { params, prompt, session } = await provider.interactionDetails(request, response);
    if (prompt.name === "consent") {
      const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
      grant.addOIDCScope(params.scope);
      return finish({ consent: { grantId: await grant.save() } });
    }
    if (searchParams.has("refuse")) return finish({ error: "access_denied" });
    if (searchParams.has("login")) return finish({ login: { accountId: searchParams.get("login") } });
    response.setHeader("Content-Type", "text/html").end(FORM);
  });
  return issuer;
}

const issuers = {
  userinfo: await start("first", true, "client_secret_basic"),
  id_token: await start("second", false, "client_secret_post"),
};
console.log(`ready ${JSON.stringify(issuers)}`);
process.stdin.on("end", () => process.exit()).resume();
