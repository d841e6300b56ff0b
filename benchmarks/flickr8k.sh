#!/usr/bin/env bash
# Trains one preset on Flickr8k and scores it on dev, for the tables in docs/results.md.
#
#   benchmarks/flickr8k.sh DATA fluent|small|paper [TRAINING FLAGS...]
#
# DATA holds flickr8k/ (images/, {train,dev}.token.txt) and styles/.
set -euo pipefail
flickr=$1/flickr8k preset=$2 model=runs/$2
styles=("$1"/styles/*)
case $preset in
    fluent) budget=(--minutes 30) ;;
    small) budget=(--minutes 10) ;;
    paper) budget=(--steps 1600) styles=("$1/styles/fairy_tales") ;;
esac

[ -d "$model" ] || stylecap train dln --preset "$preset" --workers 2 "${budget[@]}" \
    --images "$flickr/images" --captions "$flickr/train.token.txt" --styles "${styles[@]}" \
    --out "$model" "${@:3}"

mapfile -t dev_images < <(cut -d'#' -f1 "$flickr/dev.token.txt" | sort -u | sed "s|^|$flickr/images/|")
time stylecap caption "${dev_images[@]}" --model "$model" --style all --format jsonl --output "$model.jsonl"
stylecap evaluate --results "$model.jsonl" --captions "$flickr/dev.token.txt" --styles "${styles[@]}"
