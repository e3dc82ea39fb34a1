Promise.all(
  Object.entries(specs).map(([kind, spec]) =>
    vegaEmbed(document.getElementById(`chart-${kind}`), spec, { renderer: "svg", actions: false })
  )
).then(() => document.body.classList.add("drawn"));
