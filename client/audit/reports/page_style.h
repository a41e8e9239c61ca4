// How the report's page looks: on a desktop or a phone, in light or dark, and on paper.
#pragma once

namespace rxhash::audit {

inline constexpr char kPageStyle[] = R"css(
:root { color-scheme: light dark; --paper: #fff; --ink: #1b1f24; --dim: #555e69; --rule: #d3d8de; --wash: #f2f4f7;
        --blue: #1d5ba6; --pale: #cfdff3; --green: #17692f; --red: #b3261e; --amber: #8a5a00 }
@media screen and (prefers-color-scheme: dark) {
  :root { --paper: #14171b; --ink: #e6e9ed; --dim: #a5aeb9; --rule: #3a414a; --wash: #1f242a;
          --blue: #85b8f7; --pale: #27405f; --green: #6fd08c; --red: #ff8f87; --amber: #e9bb5b }
}
body { max-width: 50rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; background: var(--paper); color: var(--ink);
       font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
header { padding-left: 1rem; border-left: 6px solid var(--tone); --tone: var(--amber) }
header.checked { --tone: var(--green) }
header.sampled { --tone: var(--blue) }
header.bad { --tone: var(--red) }
header p { margin: .4rem 0 0 }
h1 { margin: 0; font-size: clamp(1.2rem, 4vw, 1.55rem); font-weight: 400; line-height: 1.3 }
h1 b { color: var(--tone) }
h2 { margin: 1.7rem 0 .5rem; border-bottom: 1px solid var(--rule); font-size: 1.1rem; break-after: avoid }
ul { margin: 0; padding-left: 1.2rem }
code, pre { font: .85em/1.5 ui-monospace, monospace }
pre { padding: .7rem; background: var(--wash); white-space: pre-wrap }
table { width: 100%; border-collapse: collapse; font-size: .9rem }
th, td { padding: .15rem .8rem .15rem 0; border-bottom: 1px solid var(--wash); text-align: left; vertical-align: top }
th { width: 1%; color: var(--dim); font-weight: 400; white-space: nowrap }
tr, figure { break-inside: avoid }
figure { margin: 1rem 0 }
figcaption, .note { color: var(--dim); font-size: .9rem }
figcaption b { color: var(--ink) }
summary { cursor: pointer }
figure div { padding: .7rem 1.6rem 0 2.8rem }
svg { display: block; overflow: visible }
text { fill: var(--dim); font-size: 12px }
tspan { font-size: 9px }
.row { fill: var(--ink) }
.tick { text-anchor: middle }
.level { text-anchor: end }
.axis { stroke: var(--dim) }
.grid { stroke: var(--dim); stroke-opacity: .4; stroke-dasharray: 2 3 }
.curve { stroke: var(--blue); stroke-width: 2; stroke-linecap: round }
.mark { stroke: var(--ink) }
circle, .solid { fill: var(--blue) }
.light { fill: var(--pale); stroke: var(--blue) }
.band { fill: var(--pale); stroke: var(--pale) }
.empty { fill: none; stroke: var(--dim); stroke-dasharray: 3 3 }
.flaw { stroke: var(--red); stroke-width: 4 }
@media print {
  :root { color-scheme: light }
  body { padding: 0; font-size: 10.5pt }
  #machines { display: none }
}
)css";

}  // namespace rxhash::audit
