#!/bin/sh
# Makes the homes bank/, shop/ and telco/ in the current folder, with a generated table each, for docker-compose.yml.
# Homes that exist are kept.
set -eu
configs=$(dirname "$0")
mkdir -p bank shop telco

if [ ! -e bank/identity.pem ]; then
    # The example's offer is commented out. Here it is switched on, so that shop can start alone.
    sed '/^# \[offers\./,$ s/^# \{0,1\}//' "$configs/bank.toml" > bank/node.toml
    mpcnode init --home bank --name bank
fi
if [ ! -e shop/identity.pem ]; then
    cp "$configs/shop.toml" shop/node.toml
    mpcnode init --home shop --name shop
fi
if [ ! -e telco/identity.pem ]; then
    mpcnode init --home telco --name telco
fi
for node in bank shop; do
    mpcnode trust --home "$node" telco/telco.card
    mpcnode trust --home telco "$node/$node.card"
done
mpcnode trust --home bank shop/shop.card
mpcnode trust --home shop bank/bank.card

if [ ! -e bank/customers.csv ]; then
    tables=$(mktemp -d)
    mpc sample psi-bucketize --out "$tables" > /dev/null
    mv "$tables/b.csv" shop/orders.csv
    mv "$tables/a.csv" bank/customers.csv
    rmdir "$tables"
fi
if [ ! -e telco/calls.csv ]; then
    # The header, and the ids of every second customer of the shop.
    awk -F, 'NR % 2 { print $1 }' shop/orders.csv > telco/calls.csv
fi
