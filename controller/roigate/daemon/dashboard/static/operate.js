// Signs an operator in, and sends what they ask for. The token stays in this tab and is sent only by this
// script, never by the browser on its own, so no other site can act with it.
"use strict";

(() => {
  const KEY = "roigate operator";
  const reply = document.getElementById("reply");
  const stored = () => JSON.parse(sessionStorage.getItem(KEY));

  function signIn(operator) {
    if (operator) sessionStorage.setItem(KEY, JSON.stringify(operator));
    else sessionStorage.removeItem(KEY);
    document.body.classList.toggle("operator", Boolean(operator));
  }

  function tell(text, tone) {
    reply.textContent = text.replaceAll("`", "");
    reply.className = `notice ${tone}`;
    reply.hidden = false;
  }

  async function send(action, { by, token }, fields) {
    const answer = await fetch(`actions/${action}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}`, "Content-Type": "application/json" },
      body: JSON.stringify({ by, ...fields }),
    });
    const { detail } = await answer.json();
    const text = Array.isArray(detail) ? detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}`).join("; ") : detail;
    tell(answer.ok ? text : `Nothing was done: ${text}`, answer.ok ? "good" : "bad");
    if (answer.status === 403) signIn(null);
    return answer.ok;
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.matches("#sign-in, .act")) return;
    event.preventDefault();
    if (form.inert) return;
    const entered = Object.fromEntries(new FormData(form));
    const signing = form.matches("#sign-in");
    const fields = signing ? {} : { ...JSON.parse(form.dataset.fields), ...entered };
    form.inert = true;
    try {
      if (await send(event.submitter.value, signing ? entered : stored(), fields)) {
        if (signing) signIn(entered);
        form.reset();
      }
    } catch {
      tell("The daemon did not answer. Look at the page once it is back, before you try again.", "bad");
    }
    form.inert = false;
    document.dispatchEvent(new Event("acted"));
  });

  document.addEventListener("click", ({ target }) => {
    if (target.id === "sign-out") signIn(null);
    if (target.id === "sign-out" || target === reply) reply.hidden = true;
  });
  signIn(document.getElementById("sign-in") && stored());
})();
