# shellcheck shell=bash disable=SC2034,SC2154
# Turns what allocation.sh has found into a limit.

# Shares are counted in millionths of a percent, and rounded down so that they never add up to more than the card.
PERCENT=1000000
ALL=$((100 * PERCENT))

percentage() { printf '%d.%06d%%' $(($1 / PERCENT)) $(($1 % PERCENT)); }

# Sets `limit`, or `trouble`. The argument is the percentage of a card that all its shards add up to.
find_limit() {
  local overbook=${1%\%} card share shares=() least=$ALL answer index uuid uuids=()
  for card in "${!held[@]}"; do
    share=$((held[card] * overbook * PERCENT / shards_of_card[card]))
    shares[card]=$((share > ALL ? ALL : share))
  done
  for card in "${!whole[@]}"; do shares[card]=$ALL; done
  for share in "${shares[@]}"; do least=$((share < least ? share : least)); done
  limit=$(percentage "$least")

  # Larger shares go by UUID, since each step and task may number the job's cards in another way.
  for card in "${!shares[@]}"; do
    ((shares[card] > least)) || continue
    if ((${#uuids[@]} == 0)); then
      ask nvidia-smi --query-gpu=index,uuid --format=csv,noheader || return
      while IFS=', ' read -r index uuid; do
        [[ $index =~ ^[0-9]+$ ]] && uuids[10#$index]=$uuid
      done <<<"$answer"
    fi
    [[ ${uuids[card]-} == GPU-* ]] || { trouble="nvidia-smi gives no UUID for card $card" && return 1; }
    limit+=,${uuids[card]}=$(percentage "${shares[card]}")
  done
}
