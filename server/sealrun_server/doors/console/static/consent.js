import { api, bodyOf } from "./console.js";

const form = document.getElementById("consent");
let asked = 0;

async function summarise() {
  const turn = ++asked;
  const text = await api("POST", "//oauth/summary", bodyOf(form).scope).catch((error) => error.message);
  if (turn === asked) document.getElementById("summary").textContent = text;
}

if (form) {
  form.addEventListener("input", summarise);
  summarise();
}

// The page's policy would stop a form's own redirect to the app. The server has checked this address.
document.addEventListener("answered", ({ target, detail }) => {
  if (!detail.redirect) return;
  // An app's own scheme leaves this page open.
  target.hidden = true;
  document.getElementById("sent").hidden = false;
  location.assign(detail.redirect);
});
