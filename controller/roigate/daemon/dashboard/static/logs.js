// Opens a job's log at its error, or else at its end.
"use strict";

(() => {
  function scrollLog(job) {
    const log = job.querySelector("pre");
    if (!log) return;
    const error = log.querySelector("mark");
    log.scrollTop = error ? error.offsetTop - (2 * log.clientHeight) / 3 : log.scrollHeight;
  }

  function openLinked() {
    const job = document.getElementById(location.hash.slice(1));
    if (job?.matches(".job")) job.open = true;
  }

  document.addEventListener("toggle", ({ target }) => target.matches(".job[open]") && scrollLog(target), true);
  addEventListener("hashchange", openLinked);
  openLinked();
  document.querySelectorAll(".job[open]").forEach(scrollLog);
})();
