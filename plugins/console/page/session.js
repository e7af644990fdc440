
// Signing in and out. Roles here only decide what is drawn: the server checks every call.

const ROLES = ["member", "viewer", "admin"];
const may = (role) => ROLES.indexOf(state.me.role) >= ROLES.indexOf(role);
const isSignedIn = () => Boolean(state.me?.signed_on || sessionStorage.getItem("key"));

// Returns who is signed in, or null after noting what the sign-in page should offer.
async function identify() {
  const key = sessionStorage.getItem("key");
  try {
    return await api("/admin/me");
  } catch (error) {
    if (error.status !== 401 && !["admin_only", "no_team"].includes(error.code)) throw error;
    if (key && key === sessionStorage.getItem("key")) {
      sessionStorage.removeItem("key");
      state.signInError = "That is not the admin key.";
    } else if (error.code === "no_team") {
      state.signInError = error.message;
    }
    state.hasSignOn = (await api("/auth/config")).sign_on;
    return null;
  }
}

function signInPage() {
  const enter = ({ key }) => {
    sessionStorage.setItem("key", key.trim());
    main.querySelector("form").reset();
    state.signInError = null;
    draw();
    refresh();
  };
  // The server keeps the address in a cookie, and refuses a long one.
  const next = location.pathname + (location.hash.length < 400 ? location.hash : "");
  const signOn = state.hasSignOn && h("a.button", { href: urlOf(`/auth/login${query({ next })}`) }, "Sign in with your organization");
  return form(
    "card.narrow.stack",
    enter,
    h("h1", "Sign in"),
    signOn,
    h("p.faint", signOn ? "Or use server.admin_key." : "This console needs server.admin_key.", " It is kept in this tab only."),
    input("Admin key", "key", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" }),
    state.signInError && h("p.bad", { role: "alert" }, state.signInError),
    h("button.main", "Sign in"),
  );
}

// Reloading drops everything that the page holds, so the next person to sign in sees none of it.
async function signOut() {
  if (state.me.signed_on) await api("/auth/logout", { method: "POST" });
  sessionStorage.removeItem("key");
  location.reload();
}
